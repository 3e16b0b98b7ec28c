#include "sdp/protocol/pulls.hpp"

#include <algorithm>

#include "sdp/protocol/hub.hpp"

namespace sdp {
namespace {
constexpr auto kReaderPatience = std::chrono::milliseconds(100);
}

using wire::Mid;

bool Pulls::on_advert(const wire::Frame& frame) {
  const auto advert = wire::load<wire::SrcAvail>(frame.body);
  if (!advert || frame.body.size() != sizeof *advert || advert->length == 0) return false;
  if (pulls_.size() == Adverts::kCountMax || std::ranges::count(pulls_, frame.stream, &Pull::stream) != 0)
    return false;
  pulls_.push_back({frame.stream, *advert, link_.hub_.now + kReaderPatience});
  link_.hub_.wake_by(pulls_.back().give_up);
  link_.mark_dirty();
  return true;
}

void Pulls::on_cancel(std::uint32_t stream) {
  // There is none if our answer crossed the cancel.
  for (Pull& pull : pulls_) pull.declined |= pull.stream == stream;
  link_.mark_dirty();
}

void Pulls::advance(Pull& pull) {
  Stream* stream = link_.find(pull.stream);
  pull.declined |= stream == nullptr || stream->released_;
  if (pull.declined || pull.rest.length == 0 || paid_ != 0 || stream->unread() > 0) return;
  const std::uint32_t unit = link_.terms().unit;
  Budget& budget = link_.hub_.budget;
  if (budget.grow(std::size_t{kBatch} * unit)) {
    wire::SrcAvail batch = pull.rest;
    batch.length = std::min<std::uint32_t>(batch.length, kBatch * unit);
    pull.arriving = link_.pull(batch);
    paid_ = (pull.arriving + unit - 1) / unit;
    budget.release(std::size_t{kBatch - paid_} * unit);
  }
  pull.declined = pull.arriving == 0;
}

void Pulls::on_read(Bytes bytes) {
  const auto pull = std::ranges::find_if(pulls_, [](const Pull& one) { return one.arriving != 0; });
  if (pull == pulls_.end()) return;  // The link has closed.
  const auto count = static_cast<std::uint32_t>(bytes.size());
  Hub& hub = link_.hub_;
  Stream* stream = link_.find(pull->stream);
  pull->arriving -= count;
  if (stream != nullptr && !stream->released_) {
    stream->on_pulled(bytes);
    pull->rest.length -= count;
    pull->rest.address += count;
    pull->unreported += count;
    hub.counters.zero_copy_bytes_received += count;
  }
  if (pull->arriving != 0) return;
  if (stream != nullptr) {
    stream->charged_ += paid_;
  } else {
    hub.budget.release(std::size_t{paid_} * link_.terms().unit);
  }
  paid_ = 0;
  pull->give_up = hub.now + kReaderPatience;
  hub.wake_by(pull->give_up);
  std::rotate(pull, pull + 1, pulls_.end());
  link_.mark_dirty();
}

bool Pulls::send_due() {
  for (auto pull = pulls_.begin(); pull != pulls_.end();) {
    if (pull->arriving == 0) advance(*pull);
    const bool finished = pull->arriving == 0 && (pull->declined || pull->rest.length == 0);
    auto sent = finished ? Link::Sent::Yes : Link::Sent::NoCredit;
    if (finished && pull->unreported != 0) {
      sent = link_.send_notice(pull->stream, Mid::RdmaRdCompl, wire::bytes_of(wire::U32{pull->unreported}));
      if (sent == Link::Sent::Yes) pull->unreported = 0;
    }
    if (sent == Link::Sent::Yes && pull->rest.length != 0)
      sent = link_.send_notice(pull->stream, Mid::SendSm, {});
    if (sent == Link::Sent::NoRoom) return false;
    if (sent == Link::Sent::Yes) {
      if (Stream* stream = link_.find(pull->stream)) stream->pulling_ = false;
      pull = pulls_.erase(pull);
    } else {
      ++pull;
    }
  }
  return true;
}

TimePoint Pulls::tick() {
  TimePoint next = kNever;
  for (Pull& pull : pulls_) {
    if (pull.declined || pull.arriving != 0) continue;
    pull.declined = link_.hub_.now >= pull.give_up;
    if (pull.declined) {
      link_.mark_dirty();
    } else {
      next = std::min(next, pull.give_up);
    }
  }
  return next;
}

void Pulls::clear() {
  link_.hub_.budget.release(std::size_t{std::exchange(paid_, 0)} * link_.terms().unit);
  pulls_.clear();
}

}  // namespace sdp
