#include "proxy/pins/blob_streams.hpp"

namespace proxy::pins {

using disk::kBlockBytes;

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

BlobSource::BlobSource(Job& job, Shelf& shelf, PinPtr pin, std::vector<Span> spans)
    : pin_(std::move(pin)), unread_(spans.rbegin(), spans.rend()), reading_(job, shelf) {
  std::erase_if(unread_, [](const Span& span) { return span.count == 0; });
  for (const Span& span : unread_) length_ += span.count;
  read_ahead();
}

void BlobSource::read_ahead() {
  if (unread_.empty()) return;
  Span& span = unread_.back();
  const std::uint64_t count = std::min(span.count, kBlockBytes - (span.offset % kBlockBytes));
  next_block_ = std::make_shared<std::string>();
  reading_.start([pin = pin_, block = next_block_, blob = span.record->sha256, first = span.offset, count] {
    *block = pin->read_block(blob, first);
    block->erase(0, first % kBlockBytes).resize(count);
  });
  span.offset += count;
  span.count -= count;
  if (span.count == 0) unread_.pop_back();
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
