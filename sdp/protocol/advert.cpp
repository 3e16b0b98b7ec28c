#include "sdp/protocol/advert.hpp"

#include <algorithm>
#include <cerrno>

#include "sdp/protocol/hub.hpp"

namespace sdp {

using wire::Mid;

void Advert::cancel() {
  if (ended()) return;
  must_cancel_ = true;
  link_->mark_dirty();
}

void Advert::revoke() {
  if (!ended()) link_->close(ETIMEDOUT);
}

std::shared_ptr<Advert> Adverts::start(Stream& stream, Bytes bytes, std::shared_ptr<const void> owner) {
  bytes = bytes.substr(0, Advert::kBytesMax);
  Budget& budget = link_.hub_.budget;
  if (open_.size() == kCountMax) return nullptr;
  // Room first: a window must not close before the device has opened it.
  const Buffer room = link_.reserve_control(sizeof(wire::SrcAvail));
  if (room.data() == nullptr || !budget.grow(bytes.size())) return nullptr;
  Window window = link_.expose(bytes);
  if (!window.handle) {
    budget.release(bytes.size());
    return nullptr;
  }
  auto advert = open_.emplace_back(std::make_shared<Advert>());
  advert->link_ = &link_;
  advert->owner_ = std::move(owner);
  advert->window_ = std::move(window);
  advert->stream_ = stream.id_;
  advert->length_ = static_cast<std::uint32_t>(bytes.size());

  const wire::SrcAvail body{advert->length_, advert->window_.key,
                            reinterpret_cast<std::uintptr_t>(bytes.data())};
  wire::bytes_of(body).copy(room.data(), sizeof body);
  wire::Header header{.mid = Mid::SrcAvail};
  stream.credits_.stamp(header, Credits::Kind::Payload, 1, stream.room());
  link_.commit_frame(stream.id_, header, sizeof body);
  stream.advertising_ = true;
  return advert;
}

bool Adverts::on_answer(const wire::Frame& frame) {
  const auto found = std::ranges::find(open_, frame.stream, &Advert::stream_);
  if (found == open_.end()) return false;
  Advert& advert = **found;
  const bool declined = frame.header.mid == Mid::SendSm;
  if (declined) {
    ++link_.hub_.counters.adverts_declined;
  } else {
    const auto count = wire::load<wire::U32>(frame.body);
    if (!count || *count > advert.length_ - advert.taken_) return false;
    advert.taken_ += *count;
    link_.hub_.counters.zero_copy_bytes_sent += *count;
    if (advert.taken_ < advert.length_) return true;
  }
  if (Stream* stream = link_.find(frame.stream)) stream->on_advert_ended(declined);
  end(advert);
  open_.erase(found);
  return true;
}

bool Adverts::send_due() {
  for (const auto& advert : open_) {
    if (!advert->must_cancel_) continue;
    const Link::Sent sent = link_.send_notice(advert->stream_, Mid::SrcAvailCancel, {});
    if (sent == Link::Sent::NoRoom) return false;
    advert->must_cancel_ = sent != Link::Sent::Yes;
  }
  return true;
}

void Adverts::end(Advert& advert) {
  link_.hub_.budget.release(advert.length_);
  advert.window_ = {};
  advert.owner_.reset();
  advert.link_ = nullptr;
}

void Adverts::clear() {
  for (const auto& advert : std::exchange(open_, {})) end(*advert);
}

}  // namespace sdp
