// The part of Exchange that an operator sees and stops.
#include "proxy/exchange/exchange.hpp"
#include "proxy/sites/key.hpp"

namespace proxy::exchange {
namespace {

std::string shown(Bytes text) {
  constexpr std::size_t kShownBytesMax = 512;
  std::string out;
  http::append_printable(out, text.substr(0, kShownBytesMax), false);
  return out;
}

}  // namespace

Bytes Exchange::phase() const {
  if (is_member_call_) return "cluster member";
  if (!reply_.has_read_head()) return "reading request";
  if (tunnel_opened_ != kNever) return "tunnel";
  if (reported_) return "closing";
  if (!reply_.has_started()) return trail_.fetch.uploading ? "uploading" : "waiting for reply";
  if (awaits_reader) return "waiting for client";
  const bool is_stored = trail_.cache != log::CacheResult::Bypass && trail_.cache != log::CacheResult::Miss &&
                         trail_.cache != log::CacheResult::Changed &&
                         trail_.cache != log::CacheResult::Collapsed;
  return is_stored ? "waiting for cache" : "waiting for origin";
}

log::Activity Exchange::activity() const {
  log::Activity activity{.phase = phase(),
                         .elapsed = loop().now() - start_.time,
                         .bytes_sent = bytes_sent(),
                         .bytes_received = bytes_received()};
  if (!reply_.has_read_head()) return activity;
  if (reply_.has_started() && tunnel_opened_ == kNever) activity.cache = trail_.cache;
  activity.method = shown(request_.method);
  activity.user = shown(caller_.user());
  const http::Url& url = request_.url;
  if (url.authority.empty()) return activity;
  activity.host = shown(url.host);
  activity.length = reply_.length();
  const sites::Site* site = context_.site();
  const std::string path =
      site != nullptr ? sites::BareUrl(*site, url).path : std::string(url.path.substr(0, url.path.find('?')));
  activity.url = shown(request_.is_connect() ? std::string(url.endpoint)
                                             : http::join(url.scheme(), url.authority, path));
  return activity;
}

void Exchange::end_soon() {
  must_end_ = true;
  wake();
}

}  // namespace proxy::exchange
