#pragma once

#include "proxy/relay/body.hpp"
#include "proxy/store/cursor.hpp"

namespace proxy::store {

// One worker's totals of what it has sent from the cache.
struct ServedBytes {
  std::uint64_t from_memory = 0;
  std::uint64_t from_disk = 0;
  // Those of them that were fetched for their reader.
  std::uint64_t from_members = 0;
  std::uint64_t from_origin = 0;
};

// Gets the bytes that a reader has come to and that nobody is bringing.
class GapFiller {
 public:
  // False if the origin will not give them.
  virtual bool fill(std::uint64_t position, std::uint64_t end) = 0;

 protected:
  ~GapFiller() = default;
};

// One reader's way through a stored body, which may have gaps. While it waits, the fills' timeouts apply.
class StoredBody final : public BodySource {
 public:
  struct Range {
    std::uint64_t first = 0;
    std::uint64_t end = kNoEnd;
    bool may_read_all = false;  // Its reader has a right to the rest of the body too.
  };

  StoredBody(Actor& reader, Body& body, Cursor& cursor, Range range, GapFiller& gaps, ServedBytes* served)
      : reader_(reader),
        body_(body),
        cursor_(cursor),
        progress_(reader, body.progress),
        gaps_(gaps),
        served_(served),
        position_(range.first),
        end_(range.end),
        may_read_all_(range.may_read_all) {}

  bool has_input() override;
  std::size_t read(Buffer into) override;
  std::size_t read_pieces(Pieces into) override;
  bool done() override { return position_ == end_ || view().kind == View::End; }
  const char* problem() override {
    return failed_ || view().kind == View::Lost ? "the fetch of the body failed" : nullptr;
  }
  [[nodiscard]] Bytes trailers() const override { return body_.trailers(); }
  [[nodiscard]] std::size_t limit(std::size_t most) const override {
    return std::min<std::uint64_t>(most, end_ - position_);
  }
  Bytes kept() override;
  [[nodiscard]] std::shared_ptr<const void> keeper() const override {
    if (view_.file) return view_.file;
    return view_.piece;
  }
  FileSpan in_file() override;
  void advance(std::size_t count) override;
  [[nodiscard]] std::uint64_t activity() const override { return position_; }
  [[nodiscard]] std::uint64_t bytes_from_members() const { return bytes_from_members_; }

 private:
  using View = Cursor::View;
  // What is at the position, as last seen if that still holds.
  const View& view();
  const View& look_again();

  Actor& reader_;
  Body& body_;
  Cursor& cursor_;
  Waiter progress_;
  GapFiller& gaps_;
  ServedBytes* served_;  // Null if it is for a member, whose client is yet to read them.
  std::uint64_t bytes_from_members_ = 0;
  std::uint64_t position_;
  std::uint64_t end_;
  bool may_read_all_;
  View view_;
  TimePoint view_expires_;
  int failed_reads_ = 0;
  bool failed_ = false;
};

}  // namespace proxy::store
