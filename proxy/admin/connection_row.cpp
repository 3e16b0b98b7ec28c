#include "proxy/admin/connection_row.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace proxy::admin {
namespace {

std::uint64_t rate_of(const log::Activity& request) {
  return per_second(request.bytes_sent + request.bytes_received, request.elapsed);
}

std::uint64_t rate_of(const ConnectionRow& row) {
  return std::max(row.activity ? rate_of(*row.activity) : 0,
                  row.just_replied ? per_second(row.bytes_sent + row.bytes_received, row.age) : 0);
}

std::pair<std::uint64_t, std::uint64_t> weight_of(const ConnectionRow& row, Order order) {
  if (order == Order::Rate) return {row.busy || row.just_replied ? 1 : 0, rate_of(row)};
  if (order == Order::Sent) return {row.bytes_sent, 0};
  if (order == Order::Requests) return {row.requests, 0};
  if (order == Order::Age) return {row.age.count(), 0};
  return {row.memory_bytes, row.ring_depth};
}

}  // namespace

std::uint64_t per_second(std::uint64_t bytes, Duration elapsed) {
  return bytes * 1000 / std::max<std::int64_t>(elapsed / Milliseconds(1), 1);
}

std::optional<Order> parse_order(Bytes name) {
  const auto* found = std::ranges::find(kOrderNames, name);
  return found == kOrderNames.end() ? std::nullopt
                                    : std::optional(static_cast<Order>(found - kOrderNames.begin()));
}

void keep_heaviest(std::vector<ConnectionRow>& rows, std::size_t count, Order order) {
  count = std::min(count, rows.size());
  // Ties go to the oldest, so that idle connections do not take turns at having a series.
  std::ranges::partial_sort(
      rows, rows.begin() + static_cast<std::ptrdiff_t>(count), [order](const auto& left, const auto& right) {
        return std::pair(weight_of(left, order), right.id) > std::pair(weight_of(right, order), left.id);
      });
  rows.resize(count);
}

nlohmann::ordered_json to_json(const ConnectionRow& row, bool with_user_and_url) {
  nlohmann::ordered_json json{{"id", row.id},
                              {"peer", row.peer.text()},
                              {"transport", name_of(row.transport)},
                              {"state", row.busy ? "busy" : "idle"},
                              {"memory_bytes", row.memory_bytes},
                              {"ring_depth", row.ring_depth},
                              {"ring_used", row.ring_used},
                              {"requests", row.requests},
                              {"bytes_received", row.bytes_received},
                              {"bytes_sent", row.bytes_sent},
                              {"age_seconds", row.age / std::chrono::seconds(1)}};
  if (!row.activity) return json;
  const log::Activity& activity = *row.activity;
  auto& request = json["request"] = {{"method", activity.method},
                                     {"phase", activity.phase},
                                     {"age_seconds", activity.elapsed / std::chrono::seconds(1)},
                                     {"bytes_sent", activity.bytes_sent},
                                     {"bytes_per_second", rate_of(activity)}};
  if (!activity.host.empty()) request["host"] = activity.host;
  if (activity.length) request["length"] = *activity.length;
  if (activity.cache) request["cache"] = log::kCacheResultNames.at(static_cast<std::size_t>(*activity.cache));
  if (with_user_and_url) request.update({{"user", activity.user}, {"url", activity.url}});
  return json;
}

}  // namespace proxy::admin
