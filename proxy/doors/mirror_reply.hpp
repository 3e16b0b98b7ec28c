// What the mirror changes in a reply: its links, so that the client's next request comes here too.
#pragma once

#include "proxy/doors/doors.hpp"
#include "proxy/http/reply_head.hpp"
#include "proxy/relay/body.hpp"

namespace proxy::doors {

// Another source's bytes, with their links rewritten.
class RelinkedBody final : public BodySource {
 public:
  RelinkedBody(BodySource& source, const sites::Links& links) : source_(source), links_(links) {}

  bool has_input() override { return !ready_.empty() || source_.done() || source_.has_input(); }
  std::size_t read(Buffer into) override;
  bool done() override { return ready_.empty() && unsettled_.empty() && source_.done(); }
  const char* problem() override { return source_.problem(); }
  [[nodiscard]] Bytes trailers() const override { return {}; }
  [[nodiscard]] std::size_t limit(std::size_t most) const override { return most; }
  void advance(std::size_t /*count*/) override {}
  [[nodiscard]] std::uint64_t activity() const override { return source_.activity() + given_; }
  [[nodiscard]] Duration patience() const override { return source_.patience(); }
  bool tend() override { return source_.tend(); }

 private:
  BodySource& source_;
  sites::Links links_;
  std::string unsettled_;  // It may end in part of a link.
  std::string ready_;
  std::uint64_t given_ = 0;
};

// Rewrites `text`, a status line and fields. Returns how to rewrite the body, if that is needed.
std::optional<sites::Links> relink_head(std::string& text, http::ReplyHead& head, const MirrorVisit& visit,
                                        const http::Request& request, const Config& config);

}  // namespace proxy::doors
