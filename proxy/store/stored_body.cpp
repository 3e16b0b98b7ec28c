#include "proxy/store/stored_body.hpp"

#include "proxy/store/body_file.hpp"

namespace proxy::store {
namespace {
// After this, the page cache may have dropped what a slow reader was shown.
constexpr auto kFileViewLife = std::chrono::milliseconds(50);
constexpr int kFailedReadsMax = 3;
}  // namespace

const StoredBody::View& StoredBody::look_again() {
  const bool has_used_up_file_view = view_.file && position_ >= view_.end;
  view_ = cursor_.look(position_, end_, has_used_up_file_view);
  view_expires_ = view_.piece ? kNever : reader_.loop().now() + (view_.file ? kFileViewLife : Duration(1));
  return view_;
}

const StoredBody::View& StoredBody::view() {
  return reader_.loop().now() < view_expires_ ? view_ : look_again();
}

bool StoredBody::has_input() {
  if (failed_ || view().kind == View::Ready) return true;
  // The second look comes after subscribing, so it sees the fill that the first has started, or its end.
  return progress_.holds([this] {
    if (look_again().kind == View::Gap) failed_ |= !gaps_.fill(position_, end_);
    return failed_ || (view_.kind != View::Awaited && view_.kind != View::Gap);
  });
}

Bytes StoredBody::kept() {
  if (!view().piece) return {};
  return {view_.piece->data() + (position_ - view_.piece_first), view_.end - position_};
}

FileSpan StoredBody::in_file() {
  return view().file ? FileSpan{view_.file->descriptor(), position_, view_.end - position_, may_read_all_}
                     : FileSpan{};
}

std::size_t StoredBody::read(Buffer into) {
  if (into.empty() || view().kind != View::Ready) return 0;
  const std::size_t count =
      view_.piece ? kept().copy(into.data(), into.size())
                  : view_.file->read(position_, into.first(std::min(into.size(), view_.end - position_)));
  if (count == 0) {
    // The file has been cut or has failed. A check finds out which.
    body_.file()->distrust();
    view_expires_ = {};
    failed_ = ++failed_reads_ > kFailedReadsMax;
    reader_.wake();
  }
  advance(count);
  return count;
}

std::size_t StoredBody::read_pieces(Pieces into) {
  const std::size_t count = in_file().count >= sdp::total_size(into) ? view_.file->read(position_, into) : 0;
  advance(count);
  return count > 0 ? count : BodySource::read_pieces(into);
}

void StoredBody::advance(std::size_t count) {
  if (count == 0) return;
  if (served_ != nullptr) {
    (body_.file() != nullptr ? served_->from_disk : served_->from_memory) += count;
    const auto [from_members, from_origin] = body_.take_unread(count);
    served_->from_members += from_members;
    served_->from_origin += from_origin;
    bytes_from_members_ += from_members;
  }
  position_ += count;
  failed_reads_ = 0;
  if (position_ >= view_.end) view_expires_ = {};
}

}  // namespace proxy::store
