#include "sdp/protocol/advert.hpp"

#include <algorithm>
#include <cerrno>

#include "sdp/protocol/hub.hpp"

namespace sdp {

using wire::Mid;

void Advert::cancel() {
  if (ended()) return;
  progress_->must_cancel = true;
  progress_->carrier->mark_dirty();
}

void Advert::revoke() {
  if (!ended()) progress_->carrier->link().close(ETIMEDOUT);
}

std::shared_ptr<Advert> Adverts::start(Stream& stream, Bytes bytes, std::shared_ptr<const void> owner) {
  bytes = bytes.substr(0, Advert::kBytesMax);
  if (open_.size() == kCountMax) return nullptr;
  // Room first: a window must not close before the device has opened it.
  const Buffer room = carrier_.reserve_control(sizeof(wire::SrcAvail));
  if (room.data() == nullptr || !hub_.budget.grow(bytes.size())) return nullptr;
  Window window = carrier_.expose(bytes);
  if (!window.handle) {
    hub_.budget.release(bytes.size());
    return nullptr;
  }
  const auto length = static_cast<std::uint32_t>(bytes.size());
  const wire::SrcAvail body{length, window.key, reinterpret_cast<std::uintptr_t>(bytes.data())};
  wire::bytes_of(body).copy(room.data(), sizeof body);
  carrier_.commit_frame(stream.id(), stream.begin_advert(), sizeof body);
  auto progress = std::make_shared<Advert::Progress>(Advert::Progress{.carrier = &carrier_});
  open_.push_back({progress, std::move(owner), std::move(window), stream.id(), length});
  return std::make_shared<Advert>(std::move(progress));
}

bool Adverts::on_answer(const wire::Frame& frame) {
  const auto advert = std::ranges::find(open_, frame.stream, &Open::stream);
  if (advert == open_.end()) return false;
  const bool declined = frame.header.mid == Mid::SendSm;
  if (declined) {
    ++hub_.counters.adverts_declined;
  } else {
    std::uint32_t& taken = advert->progress->taken;
    const auto count = wire::load<wire::U32>(frame.body);
    if (!count || *count > advert->length - taken) return false;
    taken += *count;
    hub_.counters.zero_copy_bytes_sent += *count;
    if (taken < advert->length) return true;
  }
  if (Stream* stream = carrier_.find(frame.stream)) stream->on_advert_ended(declined);
  end(*advert);
  open_.erase(advert);
  return true;
}

bool Adverts::send_due() {
  using Sent = ZeroCopyCarrier::Sent;
  for (const Open& advert : open_) {
    if (!advert.progress->must_cancel) continue;
    const Sent sent = carrier_.send_notice(advert.stream, Mid::SrcAvailCancel, {});
    if (sent == Sent::NoRoom) return false;
    advert.progress->must_cancel = sent != Sent::Yes;
  }
  return true;
}

void Adverts::end(Open& advert) {
  hub_.budget.release(advert.length);
  advert.window = {};  // Before the bytes can be freed.
  advert.owner.reset();
  advert.progress->carrier = nullptr;
}

void Adverts::clear() {
  for (Open& advert : open_) end(advert);
  open_.clear();
}

}  // namespace sdp
