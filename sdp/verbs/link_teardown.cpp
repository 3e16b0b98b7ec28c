// A link's end: what was written arrives, the last completions come in, and the queue pair is destroyed.
#include <cerrno>

#include "sdp/protocol/hub.hpp"
#include "sdp/verbs/device.hpp"

namespace sdp::verbs {
namespace {
constexpr auto kSendingLimit = std::chrono::seconds(60);
// Where the device never says that its last receive has completed, this has to be long enough.
constexpr auto kDrainBlind = std::chrono::milliseconds(10);
constexpr auto kDrainLimit = std::chrono::seconds(1);

}  // namespace

VerbsLink::~VerbsLink() { destroy(); }

void VerbsLink::on_queue_pair_error(bool last_receive_reached) {
  device_->drain();
  close(ECONNRESET);
  start_draining();
  if (last_receive_reached) deadline_ = hub_.now;
  hub_.wake_by(deadline_);
}

void VerbsLink::disconnect(bool orderly) {
  starved_hook.unlink();
  lookup_.reset();
  // iWARP cannot cut a handshake short: the calls would block until it is over.
  const bool must_wait = iwarp_ && handshaking_ && !device_->lost();
  if (!must_wait && (!orderly || !was_opened())) return start_draining();
  phase_ = Phase::Sending;
  deadline_ = hub_.now + kSendingLimit;
  if (was_opened()) finish_sending();
}

void VerbsLink::finish_sending() {
  transmit();
  if (first_unposted_ == nullptr) confirm_sends();
  if (!sends_pending()) start_draining();
}

void VerbsLink::start_draining() {
  if (phase_ > Phase::Sending) return;
  phase_ = Phase::Draining;
  deadline_ = hub_.now;
  if (pair_) {
    ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
    ibv_modify_qp(pair_.get(), &attributes, IBV_QP_STATE);
    rdma_disconnect(id_.get());
    const bool event_will_come = device_->reports_last_receive() && !device_->lost();
    deadline_ += event_will_come ? Duration(kDrainLimit) : Duration(kDrainBlind);
  }
  hub_.wake_by(deadline_);
}

void VerbsLink::destroy() {
  if (std::exchange(phase_, Phase::Gone) == Phase::Gone) return;
  trace("destroyed");
  if (pair_) {
    // Before, because some providers drop a dead queue pair's completions along with their buffers.
    // After, because others do not, and its number will be used again.
    const std::uint32_t number = pair_->qp_num;
    device_->drain();
    pair_.reset();
    device_->drain();
    device_->forget(number);
    Pool& pool = device_->pool();
    device_->return_completions(outstanding() + private_ring_.size());
    hub_.budget.release(private_ring_.size() * pool.block_bytes());
    while (oldest_ != nullptr) pool.give(*std::exchange(oldest_, oldest_->next));
    while (reading_ != nullptr) pool.give(*std::exchange(reading_, reading_->next));
    for (Block* block : private_ring_) pool.give(*block);
  }
  id_.reset();
}

TimePoint VerbsLink::on_tick() {
  if (lookup_) return lookup_->ask(hub_.now);
  if (phase_ == Phase::Live) return is_open() ? keep_alive() : kNever;
  if (hub_.now < deadline_) return deadline_;
  if (phase_ == Phase::Sending) {
    start_draining();
  } else {
    destroy();
  }
  return done() ? kNever : deadline_;
}

}  // namespace sdp::verbs
