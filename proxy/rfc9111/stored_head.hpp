// The head of a stored response, and RFC 9111's rules on when to store and reuse one. Never changed once
// stored.
#pragma once

#include "proxy/rfc9111/directives.hpp"
#include "proxy/rfc9111/variant.hpp"

namespace proxy::rfc9111 {

// When a response was asked for and when it came, in milliseconds since the epoch.
struct Timing {
  std::int64_t requested_ms;
  std::int64_t received_ms;
};

// Whether a shared cache may keep this reply to `request`, and could ever use it.
bool is_storable(const http::Request& request, const Directives& asked, const http::Response& response);

class StoredHead : Pinned {
 public:
  enum class Use : std::uint8_t { Fresh, StaleWhileRevalidating, MustValidate };

  // What outlasts a restart.
  struct Saved {
    std::string head;
    std::string variant;
    std::int64_t born_ms = 0;
    bool personal = false;
    bool vetted = false;
  };

  // `older` is the head that `received`, a 304, brings up to date. A 206 gives the head of its whole.
  StoredHead(const http::Request& request, const http::Response& received, Timing timing, Bytes via_name,
             const StoredHead* older = nullptr);

  explicit StoredHead(Saved saved);

  [[nodiscard]] Saved saved() const;
  [[nodiscard]] Use use_for(const Directives& asked, std::int64_t now_ms) const;
  // `answered` if the origin sent an error, rather than nothing.
  [[nodiscard]] bool may_cover_error(const Directives& asked, std::int64_t now_ms, bool answered) const;
  [[nodiscard]] Seconds age(std::int64_t now_ms) const {
    return std::clamp<Seconds>((now_ms - born_ms_) / 1000, 0, kSecondsMax);
  }
  // Negative once it is stale.
  [[nodiscard]] Seconds seconds_fresh(const Directives& asked, std::int64_t now_ms) const {
    return lifetime(asked) - age(now_ms);
  }
  // It was stored by laxer rules than this request's, so a credential may have fetched it.
  [[nodiscard]] bool may_be_private(const Directives& asked) const { return asked.is_strict && !vetted_; }
  [[nodiscard]] bool has_validator() const {
    return response.has(http::Name::ETag) || response.has(http::Name::LastModified);
  }
  // The status line and stored fields, ready to send.
  [[nodiscard]] Bytes head() const { return Bytes(response.text).substr(0, response.text.size() - 2); }
  // Appends the fields of `received` that were meant for its own client only.
  static void append_withheld(std::string& out, const http::Request& request, const http::Response& received);

  http::Response response;
  Variant variant;

 private:
  // Returns its date.
  std::time_t read_head(std::time_t now);
  [[nodiscard]] Seconds lifetime(const Directives& asked) const;
  [[nodiscard]] bool may_be_stale() const;

  Directives directives_;
  bool personal_ = false;
  bool vetted_ = false;       // It answered a strict request.
  std::int64_t born_ms_ = 0;  // When its age was zero.
  Seconds lifetime_ = 0;
};

}  // namespace proxy::rfc9111
