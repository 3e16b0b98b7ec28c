#include "proxy/exchange/read_request.hpp"

namespace proxy::exchange {
namespace {

bool has_passed_through(const http::Request& request, Bytes via_name) {
  if (!request.has(http::Name::Via)) return false;
  const std::string hops = request.combined("via").value_or("");
  for (Bytes list = hops; !list.empty();) {
    Bytes hop = http::take_member(list);
    http::take_until(hop, ' ');
    if (http::take_until(hop, ' ') == via_name) return true;
  }
  return false;
}

}  // namespace

Task<Result<>> read_request(Job& job, Channel& client, const Config::Http& limits, http::Request& request) {
  const TimePoint deadline = job.loop().now() + limits.request_head_timeout;
  std::size_t checked = 0;
  while (!request.complete()) {
    const Bytes input = client.peek(Channel::kReadBytes);
    if (!input.empty()) client.consume(request.gather(input));
    if (request.text.size() > limits.header_bytes_max) {
      const bool one_line = request.text.find('\n') > limits.header_bytes_max;
      co_return http::bad_request(
          http::join("the request head is larger than http.header_bytes_max (", limits.header_bytes_max, ")"),
          one_line ? 414 : 431);
    }
    if (request.text.empty()) co_return http::cut_off();
    if (!input.empty()) continue;
    // Checked each time that it has doubled, so that a trickle costs no more than a whole head.
    if (request.text.size() > 2 * checked) {
      checked = request.text.size();
      if (auto failure = request.check_start()) co_return std::move(*failure);
    }
    if (client.read_failed()) co_return http::cut_off();
    if (client.at_end()) co_return http::bad_request("the connection closed before the request head ended");
    if (job.expired(deadline))
      co_return http::bad_request("the request head took longer than http.request_head_timeout_ms", 408);
    co_await job.wait(deadline);
  }
  if (auto failure = request.parse()) co_return std::move(*failure);
  co_return Result<>{};
}

Result<> prepare_request(http::Request& request, const Config::Http& config, const Address& client) {
  if (auto failure = request.parse_url()) return std::move(*failure);
  if (has_passed_through(request, config.via_name))
    return http::Failure{508, "proxy_loop_detected",
                         "the request has been through this proxy already, so it is going round in a loop"};
  if (config.forwarded_for != ForwardedFor::Pass)
    request.replace_forwarded_for(config.forwarded_for == ForwardedFor::Append ? &client : nullptr);
  return {};
}

}  // namespace proxy::exchange
