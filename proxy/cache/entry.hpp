// A stored response, and RFC 9111's rules on when to store and reuse one. Never changed once stored.
#pragma once

#include "proxy/cache/body.hpp"
#include "proxy/cache/directives.hpp"
#include "proxy/http/request.hpp"
#include "proxy/http/response.hpp"

namespace proxy::cache {

// When a response was asked for and when it came, in milliseconds since the epoch.
struct Timing {
  std::int64_t requested_ms;
  std::int64_t received_ms;
};

// Whether a shared cache may keep this reply to `request`, and could ever use it.
bool is_storable(const http::Request& request, const Directives& asked, const http::Response& response);

class Entry : Pinned {
 public:
  enum class Use : std::uint8_t { Fresh, StaleWhileRevalidating, MustValidate };

  // `older` is the entry that `received`, a 304, brings up to date.
  Entry(const http::Request& request, const http::Response& received, Timing timing, Bytes via_name,
        const Entry* older = nullptr);

  [[nodiscard]] bool matches(const http::Request& request) const;
  [[nodiscard]] Use use_for(const Directives& asked, std::int64_t now_ms) const;
  // `answered` if the origin sent an error, rather than nothing.
  [[nodiscard]] bool may_cover_error(const Directives& asked, std::int64_t now_ms, bool answered) const;
  [[nodiscard]] Seconds age(std::int64_t now_ms) const {
    return std::clamp<Seconds>((now_ms - born_ms_) / 1000, 0, kSecondsMax);
  }
  [[nodiscard]] bool has_validator() const {
    return response.has(http::Name::ETag) || response.has(http::Name::LastModified);
  }
  // The status line and stored fields, ready to send.
  [[nodiscard]] Bytes head() const { return Bytes(response.text).substr(0, response.text.size() - 2); }
  // Appends the fields of `received` that were meant for its own client only.
  static void append_withheld(std::string& out, const http::Response& received);
  [[nodiscard]] std::size_t memory_bytes() const;

  http::Response response;
  std::shared_ptr<Body> body;
  std::optional<Destination> origin;  // Access rules apply to a hit as they did to the fetch.
  Charge charge;

 private:
  [[nodiscard]] bool may_be_stale() const;

  Directives directives_;
  std::vector<std::pair<std::string, std::optional<std::string>>> varies_by_;
  std::int64_t born_ms_ = 0;  // When its age was zero.
  Seconds lifetime_ = 0;
};

using EntryPtr = std::shared_ptr<const Entry>;

}  // namespace proxy::cache
