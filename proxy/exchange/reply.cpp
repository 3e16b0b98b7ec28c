// Replies that we write ourselves, and the end of every reply's head.
#include "proxy/exchange/exchange.hpp"
#include "proxy/http/date.hpp"
#include "proxy/server/worker.hpp"

namespace proxy {

using http::Name;
using log::CacheResult;

void Exchange::end_head(std::optional<std::uint64_t> length, bool has_body) {
  state_.chunked = has_body && !length && request_.minor_version >= 1;
  state_.ends_at_close = has_body && !length && !state_.chunked;
  state_.keep_alive &= state_.body_read && !state_.ends_at_close && !worker_.draining();
  if (length) http::append(out_, "Content-Length: ", *length, "\r\n");
  if (state_.chunked) out_.append("Transfer-Encoding: chunked\r\n");
  if (state_.ends_at_close) client_->reset_on_close(true);
  if (!state_.keep_alive) {
    out_.append("Connection: close\r\n\r\n");
  } else {
    out_.append(request_.minor_version == 0 ? "Connection: keep-alive\r\n\r\n" : "\r\n");
  }
}

void Exchange::append_cache_status() {
  // In the order of CacheResult.
  constexpr std::array<Bytes, log::kCacheResultNames.size()> kParameters{
      "; fwd=bypass", "; fwd=miss",         "; hit", "; fwd=miss; collapsed", "; fwd=stale; fwd-status=304",
      "; fwd=stale",  "; hit; detail=stale"};
  if (!config_->cache.enabled) return;
  http::append(out_, "Cache-Status: ", config_->http.via_name,
               kParameters[static_cast<std::size_t>(state_.record.cache)],
               state_.stored ? "; stored\r\n" : "\r\n");
}

Task Exchange::flush_client() {
  for (Stall stall; !client_->flush();) {
    const TimePoint deadline = stall.deadline(loop().now(), bytes_moved(), config_->http.idle_timeout);
    if (client_->error() != 0 || expired(deadline)) co_return false;
    co_await wait(deadline);
  }
  co_return client_->error() == 0;
}

Task Exchange::send_page(int status, Bytes body, Bytes fields) {
  state_.record.status = status;
  out_.clear();
  http::append(out_, "HTTP/1.1 ", status, " ", http::reason_of(status),
               "\r\nServer: sdproxy\r\nDate: ", http::format_date(loop().unix_seconds()),
               "\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: "
               "nosniff\r\nCache-Control: no-store\r\n",
               fields);
  end_head(body.size(), true);
  client_->send({out_, request_.is_head() ? Bytes{} : body});
  return flush_client();
}

Task Exchange::send_failure(const http::Failure& failure) {
  std::string fields = http::join("Proxy-Status: ", config_->http.via_name, "; error=", failure.kind, "\r\n");
  if (failure.status == 407) fields += "Proxy-Authenticate: Basic realm=\"sdproxy\", charset=\"UTF-8\"\r\n";
  if (config_->sdp.debug)
    log::debug(http::join(state_.record.client.text(), ": ", failure.status, " ", failure.kind));
  return send_page(failure.status,
                   http::join("sdproxy: ", failure.status, " ", http::reason_of(failure.status), "\n",
                              failure.cause, "\n"),
                   fields);
}

bool Exchange::is_for_us() const { return request_.method == "PURGE" || request_.max_forwards() == 0; }

Task Exchange::answer_ourselves() {
  if (request_.method == "OPTIONS") return send_page(200, {});
  if (request_.method == "TRACE") {
    std::string echo = request_.text.substr(0, request_.text.find('\n') + 1);
    request_.append_fields(echo, {Name::Authorization, Name::Cookie});
    return send_page(200, echo + "\r\n");
  }

  return worker_.shared.cache.remove(request_.url.key) ? send_page(200, "purged\n")
                                                       : send_page(404, "not in the cache\n");
}

}  // namespace proxy
