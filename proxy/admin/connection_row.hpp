#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "proxy/log/activity.hpp"

namespace proxy::admin {

struct ConnectionRow {
  std::uint64_t id = 0;
  Address peer;
  Transport transport = Transport::Tcp;
  std::size_t memory_bytes = 0;
  std::uint32_t ring_depth = 0;
  std::uint32_t ring_used = 0;
  std::uint64_t requests = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t bytes_sent = 0;
  Duration age{};
  bool busy = false;
  std::shared_ptr<const log::Activity> activity;  // Of a busy one, in a list that asks for it.
  bool just_replied = false;
};

std::uint64_t per_second(std::uint64_t bytes, Duration elapsed);

// Largest first. `Rate` is of the running request, since it began. A connection that has just had a reply may
// be making many short requests, so its mean rate since it opened counts too.
enum class Order : std::uint8_t { Memory, Rate, Sent, Requests, Age };
inline constexpr std::array<Bytes, 5> kOrderNames{"memory", "rate", "sent", "requests", "age"};
std::optional<Order> parse_order(Bytes name);

// Leaves the first `count`, in that order.
void keep_heaviest(std::vector<ConnectionRow>& rows, std::size_t count, Order order = Order::Memory);

nlohmann::ordered_json to_json(const ConnectionRow& row, bool with_user_and_url);

}  // namespace proxy::admin
