#include "sdp/verbs/link.hpp"

#include <arpa/inet.h>

#include <cerrno>

#include "sdp/protocol/hub.hpp"
#include "sdp/verbs/device.hpp"

namespace sdp::verbs {
namespace {
constexpr std::size_t kBatch = 32;
}  // namespace

Buffer VerbsLink::reserve(std::size_t least, std::size_t most, bool bulk) {
  const std::size_t capacity = terms_.unit + sizeof(wire::Header) + (shared() ? wire::kStreamIdBytes : 0);
  if (first_unposted_ != nullptr && (shared() || newest_->length == 0) &&
      capacity - newest_->length >= least) {
    return {newest_->data + newest_->length, std::min(most, capacity - newest_->length)};
  }
  if (outstanding() >= (bulk && shared() ? send_slots() / 2 : send_slots())) {
    waits_for_room_ = true;
    mark_dirty();
    return {};
  }
  Block* block = take_block();
  if (block == nullptr) {
    device_->starved.enqueue(*this);
    return {};
  }
  (newest_ == nullptr ? oldest_ : newest_->next) = block;
  newest_ = block;
  if (first_unposted_ == nullptr) first_unposted_ = block;
  ++unposted_;
  mark_dirty();  // Even if nothing is committed, the block must go back.
  return {block->data, std::min(most, capacity)};
}

Block* VerbsLink::take_block() {
  if (!device_->claim_completions(1)) return nullptr;
  Block* block = device_->pool().take();
  if (block == nullptr) device_->return_completions(1);
  return block;
}

void VerbsLink::commit(std::size_t count) { newest_->length += static_cast<std::uint32_t>(count); }

void VerbsLink::transmit() {
  while (first_unposted_ != nullptr && phase_ <= Phase::Sending) {
    std::array<ibv_send_wr, kBatch> requests;
    std::array<ibv_sge, kBatch> parts;
    std::uint32_t count = 0;
    bool holds_blocks = false;
    // The last link credit is kept for an update, as the last stream credit is.
    while (first_unposted_ != nullptr && count < kBatch && (!needs_link_credits_ || link_credits_ > 1)) {
      Block& block = *std::exchange(first_unposted_, first_unposted_->next);
      --unposted_;
      if (block.length == 0) {
        block.sequence = sequence_ + count;
        device_->return_completions(1);
        continue;
      }
      const bool inlined = block.length <= inline_bytes_;
      holds_blocks |= !inlined;
      block.sequence = sequence_ + count + 1;
      parts[count] = {reinterpret_cast<std::uintptr_t>(block.data), block.length, block.key};
      requests[count] = {.wr_id = id_of(block.sequence),
                         .next = requests.data() + count + 1,
                         .sg_list = &parts[count],
                         .num_sge = 1,
                         .opcode = reposted_ > 0 ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND,
                         .send_flags = inlined ? unsigned{IBV_SEND_INLINE} : 0U};
      requests[count].imm_data = htonl(std::exchange(reposted_, 0));
      if (needs_link_credits_) --link_credits_;
      ++count;
    }
    if (count == 0) break;
    ibv_send_wr& last = requests[count - 1];
    last.next = nullptr;
    // One completion stands for all before it. Inline sends need one only before they fill the queue.
    if (holds_blocks || !shared() || sequence_ + count - signalled_ >= send_depth_ / 4)
      last.send_flags |= IBV_SEND_SIGNALED;

    post(requests[0], count);
    if ((last.send_flags & IBV_SEND_SIGNALED) != 0) signalled_ = sequence_;
  }
  // With no completion to wait for, the blocks left were inlined, and the device has copied them.
  if (signalled_ == completed_) free_blocks(sequence_);
  if (reposted_ * 2 >= private_ring_.size() && reposted_ > 0 && is_open()) post_empty(IBV_WR_SEND_WITH_IMM);
}

void VerbsLink::post_empty(ibv_wr_opcode opcode) {
  const bool update = opcode == IBV_WR_SEND_WITH_IMM;
  if (outstanding() >= send_depth_ || (update && needs_link_credits_ && link_credits_ == 0)) return;
  if (!device_->claim_completions(1, 0)) return device_->starved.enqueue(*this);
  ibv_send_wr request{.wr_id = id_of(sequence_ + 1), .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
  if (update) {
    request.imm_data = htonl(std::exchange(reposted_, 0));
    if (needs_link_credits_) --link_credits_;
  }
  post(request, 1);
  signalled_ = sequence_;
}

void VerbsLink::confirm_sends() {
  if (phase_ <= Phase::Sending && signalled_ != sequence_) post_empty(IBV_WR_RDMA_WRITE);
}

void VerbsLink::post(ibv_send_wr& first, std::uint32_t count) {
  sequence_ += count;
  hub_.counters.send_requests += count;
  ++hub_.counters.doorbells;
  ibv_send_wr* failed = nullptr;
  if (ibv_post_send(pair_.get(), &first, &failed) == 0) return;
  // A stream may be in the middle of a write, so the link closes at the next tick.
  stuck_ = true;
  hub_.wake_by(hub_.now);
}

void VerbsLink::free_blocks(std::uint32_t through_sequence) {
  while (oldest_ != first_unposted_ && static_cast<std::int32_t>(through_sequence - oldest_->sequence) >= 0) {
    device_->pool().give(*std::exchange(oldest_, oldest_->next));
  }
  if (oldest_ == nullptr) newest_ = nullptr;
}

bool VerbsLink::sends_pending() const { return phase_ <= Phase::Sending && outstanding() > 0; }

void VerbsLink::on_sent(const ibv_wc& completion) {
  if (phase_ > Phase::Sending) return;
  if (completion.status != IBV_WC_SUCCESS) {
    trace(ibv_wc_status_str(completion.status));
    close(completion.status == IBV_WC_RETRY_EXC_ERR ? ETIMEDOUT : ECONNRESET);
    return start_draining();
  }
  const auto sequence = static_cast<std::uint32_t>(completion.wr_id >> 1);
  device_->return_completions(sequence - completed_);
  completed_ = sequence;
  liveness_.on_heard();
  free_blocks(signalled_ == completed_ ? sequence_ : completed_);
  finish_reads();
  if (phase_ == Phase::Sending && !sends_pending()) return start_draining();
  if (std::exchange(waits_for_room_, false) || reposted_ > 0) on_room();
}

bool VerbsLink::post_receive(Block& block) {
  ibv_sge part{reinterpret_cast<std::uintptr_t>(block.data),
               static_cast<std::uint32_t>(device_->pool().block_bytes()), block.key};
  ibv_recv_wr request{reinterpret_cast<std::uintptr_t>(&block), nullptr, &part, 1};
  ibv_recv_wr* failed = nullptr;
  ++hub_.counters.receive_requests;
  ++hub_.counters.doorbells;
  return ibv_post_recv(pair_.get(), &request, &failed) == 0;
}

void VerbsLink::on_received(const ibv_wc& completion, Block& block) {
  if (phase_ > Phase::Sending) return;
  if (completion.status == IBV_WC_LOC_LEN_ERR) return on_protocol_error("message larger than our buffer");
  if (completion.status != IBV_WC_SUCCESS) return close(ECONNRESET);
  liveness_.on_heard();
  on_established();  // Data can overtake the event.
  const bool has_credits = (completion.wc_flags & IBV_WC_WITH_IMM) != 0;
  if (has_credits && needs_link_credits_) {
    link_credits_ += ntohl(completion.imm_data);
    phase_ == Phase::Sending ? transmit() : mark_dirty();
  }
  if (completion.byte_len > 0 || !has_credits) on_message({block.data, completion.byte_len});
  if (private_ring_.empty() || phase_ > Phase::Sending) return;
  // Every credit needs a posted buffer, so this one goes back before any credit can be renewed.
  hub_.settle();
  if (!post_receive(block)) return close(ECONNRESET);
  if (!shared()) return;
  ++reposted_;
  mark_dirty();
}

TimePoint VerbsLink::keep_alive() {
  if (stuck_) {
    close(ECONNRESET);
    return deadline_;
  }
  const auto state = liveness_.check(hub_.now, hub_.settings.keepalive, oldest_ != nullptr);
  // A stopped peer takes nothing and never times out. It may not keep buffers that others wait for.
  if (state == Liveness::Hoarding && !device_->starved.empty()) {
    close(ETIMEDOUT);
    return deadline_;
  }
  // A write of no bytes needs no buffer and no program at the other end, only a live host.
  if (state != Liveness::Fine && signalled_ == completed_) post_empty(IBV_WR_RDMA_WRITE);
  return liveness_.next_check();
}

}  // namespace sdp::verbs
