#include "proxy/exchange/exchange.hpp"
#include "proxy/server/worker.hpp"

namespace proxy {

using http::Name;

Task Exchange::read_request() {
  const auto& limits = config_->http;
  const TimePoint deadline = loop().now() + limits.request_head_timeout;
  std::size_t checked = 0;
  while (!request_.complete()) {
    const Bytes input = client_->peek(Channel::kReadBytes);
    if (!input.empty()) client_->consume(request_.gather(input));
    if (request_.text.size() > limits.header_bytes_max) {
      const bool one_line = request_.text.find('\n') > limits.header_bytes_max;
      co_return fail(http::bad_request(
          http::join("the request head is larger than http.header_bytes_max (", limits.header_bytes_max, ")"),
          one_line ? 414 : 431));
    }
    if (request_.text.empty()) {
      // Nothing but blank lines, or a false alarm: the connection goes back to being idle.
      state_.keep_alive = !client_->at_end() && !client_->read_failed();
      co_return false;
    }
    if (!input.empty()) continue;
    // Checked each time that it has doubled, so that a trickle costs no more than a whole head.
    if (request_.text.size() > 2 * checked) {
      checked = request_.text.size();
      if (auto failure = request_.check_start()) co_return fail(std::move(*failure));
    }
    if (client_->read_failed()) co_return false;
    if (client_->at_end())
      co_return fail(http::bad_request("the connection closed before the request head ended"));
    if (expired(deadline))
      co_return fail(
          http::bad_request("the request head took longer than http.request_head_timeout_ms", 408));
    co_await wait(deadline);
  }
  co_return check_request();
}

bool Exchange::check_request() {
  if (auto failure = request_.parse()) return fail(std::move(*failure));
  state_.keep_alive = request_.keep_alive && !request_.is_connect();
  state_.body_read = !request_.framing.has_body() && !request_.is_connect();
  if (auto failure = request_.parse_url()) return fail(std::move(*failure));
  if (!request_.has(Name::Via)) return true;
  const std::string hops = request_.combined("via").value_or("");
  for (Bytes list = hops; !list.empty();) {
    Bytes hop = http::take_member(list);
    http::take_until(hop, ' ');
    if (http::take_until(hop, ' ') == config_->http.via_name) {
      return fail({508, "proxy_loop_detected",
                   "the request has been through this proxy already, so it is going round in a loop"});
    }
  }
  return true;
}

}  // namespace proxy
