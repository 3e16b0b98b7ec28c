// A worker's ways to read and write blobs. The shelf's threads do the waiting, a block at a time.
#pragma once

#include "proxy/io/notifier.hpp"
#include "proxy/pins/shelf.hpp"
#include "proxy/relay/body.hpp"

namespace proxy::pins {

// Runs `work` on the shelf's threads, so it must own all that it touches. Returns what it threw, or nothing.
Task<std::string> on_disk(Job& job, Shelf& shelf, std::function<void()> work);

// One step at a time on those threads, for a job that goes on meanwhile.
class Background : Pinned {
 public:
  Background(Job& job, Shelf& shelf) : shelf_(shelf), waiter_(job, state_->on_idle) {}
  void start(std::function<void()> work);
  // If not, the job is woken when it is.
  bool is_idle() {
    return waiter_.holds([this] { return !state_->is_busy; });
  }
  // Null while it is busy.
  [[nodiscard]] const char* problem() const {
    return state_->is_busy || state_->problem.empty() ? nullptr : state_->problem.c_str();
  }

 private:
  struct State {
    std::atomic<bool> is_busy{false};
    std::string problem;
    Notifier on_idle;
  };
  Shelf& shelf_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
  Waiter waiter_;
};

class BlobSource final : public BodySource {
 public:
  // Gives the next bytes, on the shelf's threads.
  using Blocks = std::function<std::string()>;

  BlobSource(Job& job, Shelf& shelf, std::uint64_t length, Blocks blocks);
  BlobSource(Job& job, Shelf& shelf, PinPtr pin, const std::vector<Span>& spans);

  bool has_input() override;
  std::size_t read(Buffer into) override;
  bool done() override { return given_ == length_; }
  const char* problem() override { return ready_.empty() ? reading_.problem() : nullptr; }
  [[nodiscard]] Bytes trailers() const override { return {}; }
  [[nodiscard]] std::size_t limit(std::size_t most) const override {
    return std::min(most, length_ - given_);
  }
  Bytes kept() override { return has_input() ? ready_ : Bytes{}; }
  [[nodiscard]] std::shared_ptr<const void> keeper() const override { return block_; }
  void advance(std::size_t count) override;
  [[nodiscard]] std::uint64_t activity() const override { return given_; }

 private:
  void read_ahead();

  std::shared_ptr<Blocks> blocks_;
  std::shared_ptr<std::string> block_;
  std::shared_ptr<std::string> next_block_;
  Bytes ready_;
  std::uint64_t length_;
  std::uint64_t given_ = 0;
  Background reading_;
};

class BlobSink final : public BodySink {
 public:
  // With a draft, each block takes room.
  BlobSink(Job& job, Shelf& shelf, fs::path folder, std::shared_ptr<Draft> draft, std::string expected = {});

  void append(Bytes bytes) { filling_.append(bytes); }
  void take_from(BodySource& source) override;
  void finish(Bytes /*trailers*/) override { is_ending_ = true; }
  // Before its end, true while it has room. After a problem it drops what it is given.
  bool flush() override;
  [[nodiscard]] bool failed() const override { return writing_.problem() != nullptr; }

  // Once it has finished.
  [[nodiscard]] const char* problem() const { return writing_.problem(); }
  [[nodiscard]] const std::string& sha256() const { return blob_->sha256; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  struct Blob {
    fs::path folder;
    std::shared_ptr<Draft> draft;
    std::string sha256;
    std::optional<BlobWriter> writer;
  };

  Loop& loop_;
  std::shared_ptr<Blob> blob_;
  std::string filling_;
  std::uint64_t size_ = 0;
  bool is_ending_ = false;
  bool has_sent_last_ = false;
  Background writing_;
};

// Takes a body into memory, until that has more than `most` bytes or the budget has no more.
class TextSink final : public BodySink {
 public:
  TextSink(Loop& loop, std::size_t most) : loop_(loop), most_(most) {}
  ~TextSink() { loop_.budget().release(charged_); }
  void take_from(BodySource& source) override;
  void finish(Bytes /*trailers*/) override {}
  [[nodiscard]] bool failed() const override { return text.size() > most_ || lacks_memory(); }
  [[nodiscard]] bool lacks_memory() const { return charged_ < text.size(); }

  std::string text;

 private:
  Loop& loop_;
  std::size_t most_;
  std::size_t charged_ = 0;
};

}  // namespace proxy::pins
