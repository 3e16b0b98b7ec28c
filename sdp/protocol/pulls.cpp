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
  pulls_.push_back({frame.stream, *advert, hub_.now + kReaderPatience});
  hub_.wake_by(pulls_.back().give_up);
  carrier_.mark_dirty();
  return true;
}

void Pulls::on_cancel(std::uint32_t stream) {
  // There is none if our answer crossed the cancel.
  for (Pull& pull : pulls_) pull.declined |= pull.stream == stream;
  carrier_.mark_dirty();
}

void Pulls::advance(Pull& pull) {
  Stream* stream = carrier_.find(pull.stream);
  pull.declined |= stream == nullptr || stream->released();
  if (pull.declined || pull.rest.length == 0 || paid_ != 0 || stream->unread() > 0) return;
  const std::uint32_t unit = carrier_.terms().unit;
  Budget& budget = hub_.budget;
  if (budget.grow(std::size_t{kBatch} * unit)) {
    wire::SrcAvail batch = pull.rest;
    batch.length = std::min<std::uint32_t>(batch.length, kBatch * unit);
    pull.arriving = carrier_.pull(batch);
    paid_ = (pull.arriving + unit - 1) / unit;
    budget.release(std::size_t{kBatch - paid_} * unit);
  }
  pull.declined = pull.arriving == 0;
}

void Pulls::on_read(Bytes bytes) {
  const auto pull = std::ranges::find_if(pulls_, [](const Pull& one) { return one.arriving != 0; });
  if (pull == pulls_.end()) return;  // The link has closed.
  const auto count = static_cast<std::uint32_t>(bytes.size());
  Stream* stream = carrier_.find(pull->stream);
  pull->arriving -= count;
  if (stream != nullptr && !stream->released()) {
    stream->on_pulled(bytes);
    pull->rest.length -= count;
    pull->rest.address += count;
    pull->unreported += count;
    hub_.counters.zero_copy_bytes_received += count;
  }
  if (pull->arriving != 0) return;
  if (stream != nullptr) {
    stream->on_batch_pulled(paid_);
  } else {
    hub_.budget.release(std::size_t{paid_} * carrier_.terms().unit);
  }
  paid_ = 0;
  pull->give_up = hub_.now + kReaderPatience;
  hub_.wake_by(pull->give_up);
  std::rotate(pull, pull + 1, pulls_.end());
  carrier_.mark_dirty();
}

ZeroCopyCarrier::Sent Pulls::answer(Pull& pull) {
  using Sent = ZeroCopyCarrier::Sent;
  if (pull.unreported != 0) {
    const Sent sent =
        carrier_.send_notice(pull.stream, Mid::RdmaRdCompl, wire::bytes_of(wire::U32{pull.unreported}));
    if (sent != Sent::Yes) return sent;
    pull.unreported = 0;
  }
  return pull.rest.length != 0 ? carrier_.send_notice(pull.stream, Mid::SendSm, {}) : Sent::Yes;
}

bool Pulls::send_due() {
  using Sent = ZeroCopyCarrier::Sent;
  for (auto pull = pulls_.begin(); pull != pulls_.end();) {
    if (pull->arriving == 0) advance(*pull);
    const bool finished = pull->arriving == 0 && (pull->declined || pull->rest.length == 0);
    const auto sent = finished ? std::optional(answer(*pull)) : std::nullopt;
    if (sent == Sent::NoRoom) return false;
    if (sent == Sent::Yes) {
      if (Stream* stream = carrier_.find(pull->stream)) stream->on_pull_answered();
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
    pull.declined = hub_.now >= pull.give_up;
    if (pull.declined) {
      carrier_.mark_dirty();
    } else {
      next = std::min(next, pull.give_up);
    }
  }
  return next;
}

void Pulls::clear() {
  hub_.budget.release(std::size_t{std::exchange(paid_, 0)} * carrier_.terms().unit);
  pulls_.clear();
}

}  // namespace sdp
