#include "proxy/cli/connection_table.hpp"

#include <fmt/format.h>

#include "proxy/admin/connection_row.hpp"

namespace proxy::cli {
namespace {

std::string cell(const Json& object, const char* key) {
  if (!object.contains(key) || object.at(key) == "") return "-";
  return object.at(key).is_string() ? printable(object.at(key).get<std::string>()) : object.at(key).dump();
}

constexpr Bytes kRequestColumns = "{:<18} {:>12} {:<11} {:<10} {}\n";

std::string request_heading() {
  return fmt::format(kRequestColumns, "PHASE", "RATE", "CACHE", "USER", "REQUEST");
}

std::string request_cells(const Json& row) {
  if (!row.contains("request")) return fmt::format(kRequestColumns, "-", "-", "-", "-", "-");
  const Json& request = row.at("request");
  return fmt::format(kRequestColumns, cell(request, "phase"), in_units(request.at("bytes_per_second")) + "/s",
                     cell(request, "cache"), cell(request, "user"),
                     cell(request, "method") + " " + cell(request, "url"));
}

}  // namespace

void RateMeter::update(Listing& listing, TimePoint now) {
  const auto before = std::exchange(bytes_by_id_, {});
  const Duration elapsed = now - std::exchange(measured_at_, now);
  for (Json& row : listing.rows) {
    const std::uint64_t bytes =
        row.at("bytes_sent").get<std::uint64_t>() + row.at("bytes_received").get<std::uint64_t>();
    const std::uint64_t id = row.at("id");
    bytes_by_id_[id] = bytes;
    // After a restart, the id is another connection's.
    if (const auto earlier = before.find(id);
        earlier != before.end() && earlier->second <= bytes && row.contains("request"))
      row["request"]["bytes_per_second"] = admin::per_second(bytes - earlier->second, elapsed);
  }
}

std::string connection_table(const Listing& listing) {
  constexpr Bytes kRow = "{:>8}  {:<24} {:<9} {:<5} {:>9} {:>9} {:>9} {:>12} {:>12} {:>7}  {}";
  std::string table = fmt::format(kRow, "ID", "PEER", "TRANSPORT", "STATE", "MEMORY", "RING", "REQUESTS",
                                  "RECEIVED", "SENT", "AGE", request_heading());
  for (const Json& row : listing.rows) {
    const std::string ring =
        row.at("transport") == "tcp" ? "-" : cell(row, "ring_used") + "/" + cell(row, "ring_depth");
    table += fmt::format(kRow, cell(row, "id"), cell(row, "peer"), cell(row, "transport"), cell(row, "state"),
                         cell(row, "memory_bytes"), ring, cell(row, "requests"), cell(row, "bytes_received"),
                         cell(row, "bytes_sent"), cell(row, "age_seconds") + "s", request_cells(row));
  }
  return table;
}

std::string request_table(const Listing& listing) {
  constexpr Bytes kRow = "{:>8}  {:<21} {:>10} {:>6}  {}";
  std::string table = fmt::format(kRow, "ID", "PEER", "SENT", "AGE", request_heading());
  for (const Json& row : listing.rows) {
    const Json& subject = row.contains("request") ? row.at("request") : row;
    table += fmt::format(kRow, cell(row, "id"), cell(row, "peer"), in_units(subject.at("bytes_sent")),
                         cell(subject, "age_seconds") + "s", request_cells(row));
  }
  return table + left_out(listing);
}

std::string json_array(const Listing& listing) {
  std::string text = "[";
  for (const Json& row : listing.rows) text += (text.size() == 1 ? "\n" : ",\n") + row.dump();
  return text + "\n]\n";
}

std::string left_out(const Listing& listing) {
  return listing.open > listing.rows.size()
             ? fmt::format("{} more are open; --limit 0 lists all.\n", listing.open - listing.rows.size())
             : "";
}

}  // namespace proxy::cli
