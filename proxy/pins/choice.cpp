#include "proxy/pins/choice.hpp"

#include "proxy/pins/xet_list.hpp"

namespace proxy::pins {
namespace {

bool is_acceptable(const Asking& asking, const Record& record, const http::Response& head) {
  const Bytes type = head.get(http::Name::ContentType);
  return record.accept == asking.accept || record.status != 200 || asking.request.is_immutable ||
         asking.accept.empty() || asking.accept.find("*/*") != std::string::npos ||
         asking.accept.find(type.substr(0, type.find(';'))) != std::string::npos;
}

std::vector<Span> whole_of(const Record& record) { return {{&record, 0, record.size}}; }

std::optional<Choice> choose_from_file(const Asking& asking, const Record& record, const http::Response& head,
                                       Records parts) {
  const auto length = static_cast<std::uint64_t>(record.length);
  Choice choice{&record, rfc9111::select_range(asking.request, head, length)};
  if (asking.request.is_head() || choice.slice.kind == rfc9111::Slice::Unsatisfiable) return choice;
  std::erase_if(parts, [&record](const Record* other) {
    return other != &record && (!other->is_of_file || record.validator.empty() ||
                                other->validator != record.validator || other->length != record.length);
  });
  const bool is_part = choice.slice.kind == rfc9111::Slice::Part;
  auto spans = cover(std::move(parts), is_part ? choice.slice.first : 0,
                     is_part ? choice.slice.first + choice.slice.count : length);
  if (!spans) return std::nullopt;
  choice.spans = std::move(*spans);
  return choice;
}

}  // namespace

std::optional<Choice> choose_xet_lists(const Records& records) {
  Choice choice{.is_xet_list = true};
  for (const Record* record : records) {
    if (!record->is_document || (record->status != 200 && record->status != 416)) continue;
    choice.spans.push_back({record, 0, record->status == 200 ? record->size : 0});
    if (record->status == 200) choice.record = record;
  }
  return choice.record != nullptr ? std::optional(std::move(choice)) : std::nullopt;
}

std::optional<std::vector<Span>> cover(Records parts, std::uint64_t first, std::uint64_t end) {
  std::ranges::sort(parts, {}, &Record::first);
  std::vector<Span> spans;
  for (const Record* part : parts) {
    const std::uint64_t reach = std::min(end, part->first + part->size);
    if (part->first > first || reach <= first) continue;
    spans.push_back({part, first - part->first, reach - first});
    first = reach;
  }
  return first == end ? std::optional(std::move(spans)) : std::nullopt;
}

std::optional<Choice> choose(const Asking& asking, Records records) {
  const http::Request& request = asking.request;
  const bool has_one = has_credential(asking.credentials);
  // A challenge is for one who has yet to answer it.
  std::erase_if(records, [&](const Record* record) {
    return (record->method != request.method && !(request.is_head() && record->method == "GET")) ||
           (has_one && !record->had_credential && record->status >= 400 && record->status <= 404);
  });
  const auto fit = [&](const Record* record) {
    return std::tuple(record->had_credential == has_one, record->method == request.method,
                      record->accept == asking.accept, record->range == asking.range, record);
  };
  std::ranges::sort(records, std::greater{}, fit);
  for (const Record* record : records) {
    http::Response head;
    head.gather(record->head);
    if (head.parse(true) || !is_acceptable(asking, *record, head) ||
        (record->status == 200 && !rfc9111::passes_if_match(request, head)))
      continue;
    if (record->is_of_file) {
      if (auto choice = choose_from_file(asking, *record, head, records)) return choice;
    } else if (record->range == asking.range || record->status / 100 == 3 || record->status == 401 ||
               record->status == 404) {
      return Choice{record, {}, whole_of(*record)};
    }
  }
  const bool asks_for_a_list = request.is_get() && !xet_file_listed_by(asking.place.path).empty();
  return asks_for_a_list ? choose_xet_lists(records) : std::nullopt;
}

}  // namespace proxy::pins
