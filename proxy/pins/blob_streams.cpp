#include "proxy/pins/blob_streams.hpp"

namespace proxy::pins {

using disk::kBlockBytes;

namespace {

std::uint64_t length_of(const std::vector<Span>& spans) {
  std::uint64_t length = 0;
  for (const Span& span : spans) length += span.count;
  return length;
}

BlobSource::Blocks blocks_of(PinPtr pin, const std::vector<Span>& spans) {
  return [pin = std::move(pin), unread = std::vector(spans.rbegin(), spans.rend())]() mutable {
    while (unread.back().count == 0) unread.pop_back();
    Span& span = unread.back();
    std::string block = pin->read_block(span.record->sha256, span.offset);
    block.erase(0, span.offset % kBlockBytes);
    block.resize(std::min(span.count, block.size()));
    span.offset += block.size();
    span.count -= block.size();
    return block;
  };
}

}  // namespace

void Background::start(std::function<void()> work) {
  state_->is_busy = true;
  shelf_.threads.post([state = state_, work = std::move(work)]() mutable {
    try {
      std::exchange(work, nullptr)();
    } catch (const std::exception& error) {
      state->problem = error.what();
    }
    state->is_busy = false;
    state->on_idle.notify();
  });
}

Task<std::string> on_disk(Job& job, Shelf& shelf, std::function<void()> work) {
  Background step(job, shelf);
  step.start(std::move(work));
  while (!step.is_idle()) co_await job.wait(kNever);
  co_return step.problem() != nullptr ? step.problem() : "";
}

BlobSource::BlobSource(Job& job, Shelf& shelf, std::uint64_t length, Blocks blocks)
    : blocks_(std::make_shared<Blocks>(std::move(blocks))), length_(length), reading_(job, shelf) {
  read_ahead();
}

BlobSource::BlobSource(Job& job, Shelf& shelf, PinPtr pin, const std::vector<Span>& spans)
    : BlobSource(job, shelf, length_of(spans), blocks_of(std::move(pin), spans)) {}

void BlobSource::read_ahead() {
  if (given_ + ready_.size() == length_) return;
  next_block_ = std::make_shared<std::string>();
  reading_.start([blocks = blocks_, block = next_block_] { *block = (*blocks)(); });
}

bool BlobSource::has_input() {
  if (!ready_.empty() || done()) return true;
  if (!reading_.is_idle()) return false;
  if (reading_.problem() != nullptr) return true;
  block_ = std::move(next_block_);
  ready_ = *block_;
  read_ahead();
  return true;
}

std::size_t BlobSource::read(Buffer into) {
  const std::size_t count = kept().copy(into.data(), into.size());
  advance(count);
  return count;
}

void BlobSource::advance(std::size_t count) {
  ready_.remove_prefix(count);
  given_ += count;
}

BlobSink::BlobSink(Job& job, Shelf& shelf, fs::path folder, std::shared_ptr<Draft> draft,
                   std::string expected)
    : loop_(job.loop()), blob_(std::make_shared<Blob>()), writing_(job, shelf) {
  blob_->folder = std::move(folder);
  blob_->draft = std::move(draft);
  blob_->sha256 = std::move(expected);
}

void BlobSink::take_from(BodySource& source) {
  const Buffer buffer = loop_.decode_scratch();
  append({buffer.data(), source.read(buffer)});
}

bool BlobSink::flush() {
  if (!is_ending_ && filling_.size() < kBlockBytes) return true;
  if (!writing_.is_idle()) return false;
  if (failed() || has_sent_last_) {
    filling_.clear();
    return true;
  }
  has_sent_last_ = is_ending_;
  const std::size_t count = is_ending_ ? filling_.size() : filling_.size() / kBlockBytes * kBlockBytes;
  std::string bytes = std::exchange(filling_, filling_.substr(count));
  bytes.resize(count);
  size_ += count;
  writing_.start([blob = blob_, bytes = std::move(bytes), is_last = is_ending_] {
    if (blob->draft) blob->draft->take_room(bytes.size());
    if (!blob->writer) blob->writer.emplace(blob->folder);
    blob->writer->write(bytes);
    if (is_last) blob->sha256 = blob->writer->finish(blob->sha256);
  });
  return !is_ending_ || writing_.is_idle();
}

void TextSink::take_from(BodySource& source) {
  const Buffer buffer = loop_.decode_scratch();
  const std::size_t count = source.read(buffer);
  text.append(buffer.data(), count);
  if (loop_.budget().grow(count)) charged_ += count;
}

}  // namespace proxy::pins
