#include "proxy/control/usage_command.hpp"

#include "proxy/control/cluster_commands.hpp"
#include "proxy/control/on_worker.hpp"
#include "proxy/pins/shelf.hpp"

namespace proxy::control {
namespace {

// So that a member's answer fits in a note.
constexpr std::size_t kRowsSentMax = 8000;

Task<Done> flush_tallies(Services& worker) {
  worker.upstream.tallies.flush();
  co_return Done{};
}

}  // namespace

Json tell_usage(const Json& request, Services& worker, const LineSocket& client) {
  const std::int64_t days = request.at("days");
  if (days < 1 || days > usage::Book::kDaysKept)
    throw std::runtime_error(http::join("usage is kept for 1 to ", usage::Book::kDaysKept, " days"));
  Json asked{{"command", "usage"}, {"days", days}, {"by", request.at("by") == "site" ? "site" : "user"}};
  asked["only"] = pins::is_operator(client.peer_user()) ? request.value("only", "")
                                                        : http::join(usage::kUnixUser, client.peer_user());
  if (request.value("cluster", false) && run_everywhere(asked, worker, client).at("listed"))
    return Json::object();

  for (Services* each : worker.workers)
    await_errand<Done>(*each, client, [each](Job& /*job*/) { return flush_tallies(*each); });
  const auto totals = worker.upstream.tallies.book->totals(
      {static_cast<int>(days), asked.at("by") == "site", asked.at("only")});
  std::vector<std::pair<std::string, usage::Amounts>> rows(totals.begin(), totals.end());
  std::ranges::sort(rows, std::greater{},
                    [](const auto& row) { return row.second.delivered + row.second.fetched; });
  for (; rows.size() > kRowsSentMax; rows.pop_back()) {
    rows[kRowsSentMax - 1].first = usage::kOthers;
    rows[kRowsSentMax - 1].second += rows.back().second;
  }
  Json sent = Json::array();
  for (const auto& [name, amounts] : rows) sent.push_back({name, amounts.delivered, amounts.fetched});
  return {{"rows", sent}};
}

}  // namespace proxy::control
