#include "proxy/store/cursor.hpp"

#include "proxy/store/body_file.hpp"

namespace proxy::store {

Cursor::Cursor(Body& body, Source furthest) : furthest_(furthest) {
  if (!body.is_settled()) {
    const std::scoped_lock lock(body.mutex_);
    if (body.passing_ && !body.is_settled()) return;
    owned_ = body.shared_from_this();
    want_ = std::make_unique<Body::Want>();
    body.wants_.push_back(*want_);
  }
  body_ = &body;
}

Cursor::~Cursor() {
  if (!want_) return;
  {
    const std::scoped_lock lock(body_->mutex_);
    want_.reset();
    body_->on_user_left();
  }
  if (body_->passing_) body_->room.notify();
}

Cursor::View Cursor::look(std::uint64_t position, std::uint64_t end, bool is_fast) {
  if (!want_) return look_locked(position, end, is_fast);
  View view;
  bool moved = false;
  {
    const std::scoped_lock lock(body_->mutex_);
    moved = std::exchange(want_->position, position) != position;
    want_->end = end;
    view = look_locked(position, end, is_fast);
  }
  if (moved && body_->passing_) body_->room.notify();
  return view;
}

Cursor::View Cursor::look_locked(std::uint64_t position, std::uint64_t end, bool is_fast) {
  Body& body = *body_;
  if (position >= std::min<std::uint64_t>(end, body.length_)) return {View::End};
  Segment* segment = body.segments_.at(position);
  if (segment != nullptr && segment->piece) {
    if (body.file() != nullptr) body.file()->on_reached(*segment, end);
    return {View::Ready, std::min(segment->end, end), segment->piece, segment->first};
  }
  if (segment != nullptr) return body.file()->look(*segment, position, end, is_fast);
  if (body.is_coming(position, furthest_)) return {View::Awaited};
  return {body.resumable_ && body.length() ? View::Gap : View::Lost};
}

std::uint64_t Cursor::first_gap(std::uint64_t position, std::uint64_t end) {
  const std::scoped_lock lock(body_->mutex_);
  return body_->segments_.bytes() == body_->length_ ? end : body_->segments_.next_gap(position, end);
}

bool Cursor::is_coming(std::uint64_t position) {
  const std::scoped_lock lock(body_->mutex_);
  return body_->is_coming(position, furthest_);
}

bool Cursor::is_near(std::uint64_t position) {
  const std::scoped_lock lock(body_->mutex_);
  return body_->segments_.at(position) != nullptr ||
         std::ranges::any_of(body_->leases_, [position](const Body::Lease& lease) {
           return !lease.is_parked && lease.reach > 0 && position >= lease.position &&
                  position - lease.position <= lease.horizon;
         });
}

}  // namespace proxy::store
