#include "sdp/verbs/device.hpp"

#include <bit>
#include <cerrno>

#include "sdp/protocol/hub.hpp"

namespace sdp::verbs {
namespace {
constexpr std::size_t kBatch = 64;
constexpr auto kUnusedLife = std::chrono::seconds(30);
}  // namespace

std::uint8_t Device::retry_timer() const {
  constexpr unsigned k640Us = 12;  // Two steps up double it.
  constexpr unsigned k655Ms = 32;  // Written 0: the connection manager's default.
  if (!software_) return k640Us;
  // In Soft-RoCE a retry costs CPU. Thousands of quick ones starve the thread that would refill the queue,
  // and lock up the kernel, so there the wait grows with the number of links.
  return static_cast<std::uint8_t>(
      std::min(k655Ms, k640Us + 4 + (2 * static_cast<unsigned>(std::bit_width(links_.size())))) % k655Ms);
}

void Device::forget(std::uint32_t queue_pair) {
  links_.erase(queue_pair);
  unused_since_ = hub_.now;
  hub_.wake_by(expiry());
}

TimePoint Device::expiry() const {
  if (!links_.empty()) return kNever;
  return lost_ ? unused_since_ : unused_since_ + kUnusedLife;
}

void Device::lose() {
  if (std::exchange(lost_, true)) return;
  hub_.log(Severity::Warning,
           "RDMA device " + std::string(hardware()->name) + " has gone; its connections are reset");
  poller_.remove(context_->async_fd, on_async_events_);
  poller_.remove(channel_->fd, on_notification_);
  for (const auto& entry : decltype(links_)(links_)) entry.second->close(ECONNRESET);
  hub_.wake_by(hub_.now);
}

bool Device::claim_completions(std::size_t count, std::size_t leaving) {
  if (completions_free_ < count + leaving) return false;
  completions_free_ -= count;
  return true;
}

void Device::refill() {
  while (posted_ < ring_size_ && !lost_) {
    std::array<ibv_recv_wr, kBatch> requests;
    std::array<ibv_sge, kBatch> parts;
    std::size_t count = 0;
    for (; count < std::min(kBatch, ring_size_ - posted_); ++count) {
      Block* block = pool_.take();
      if (block == nullptr) break;
      parts[count] = {reinterpret_cast<std::uintptr_t>(block->data),
                      static_cast<std::uint32_t>(pool_.block_bytes()), block->key};
      requests[count] = {reinterpret_cast<std::uintptr_t>(block), requests.data() + count + 1, &parts[count],
                         1};
    }
    if (count == 0) return;
    requests[count - 1].next = nullptr;
    ibv_recv_wr* failed = nullptr;
    if (ibv_post_srq_recv(srq_.get(), requests.data(), &failed) != 0) return lose();
    posted_ += count;
    hub_.counters.receive_requests += count;
    ++hub_.counters.doorbells;
  }
}

void Device::on_completion(const ibv_wc& completion) {
  const auto found = links_.find(completion.qp_num);
  VerbsLink* link = found == links_.end() ? nullptr : found->second;
  // A failed completion has no valid opcode, so the id says what it was.
  if ((completion.wr_id & VerbsLink::kSendTag) != 0) {
    if (link != nullptr) link->on_sent(completion);
    return;
  }
  auto* block = reinterpret_cast<Block*>(completion.wr_id);  // NOLINT(performance-no-int-to-ptr)
  if (srq_) {
    --posted_;
    lend(*block);
  }
  if (link != nullptr) link->on_received(completion, *block);
}

std::size_t Device::poll_batch() {
  std::array<ibv_wc, kBatch> completions;
  const int count = ibv_poll_cq(cq_.get(), completions.size(), completions.data());
  if (count <= 0) return 0;
  for (const ibv_wc& completion : std::span(completions).first(count)) on_completion(completion);
  hub_.counters.completions += count;
  low_water_ = std::min(low_water_, posted_);
  return count;
}

bool Device::receive() {
  if (poll_batch() == 0) return false;
  // Posting in batches spares doorbells.
  if (ring_size_ - posted_ >= ring_size_ / 8) refill();
  return true;
}

void Device::drain() {
  while (poll_batch() == kBatch) {
  }
}

void Device::recycle() {
  if (lent_ != nullptr) {
    while (lent_ != nullptr) pool_.give(*std::exchange(lent_, lent_->next));
    // Before any sender, so that sends can never take the ring's buffers.
    if (ring_size_ - posted_ >= ring_size_ / 8 || pool_.free() <= 2 * (ring_size_ - posted_)) refill();
  }
  for (std::size_t free = pool_.free(); free > 0 && completions_free_ > kCompletionsSpare && !starved.empty();
       --free) {
    starved.dequeue()->on_resources();
  }
}

bool Device::arm() {
  if (lost_) return true;
  if (!std::exchange(armed_, true)) ibv_req_notify_cq(cq_.get(), 0);
  // A completion that came just before the request raises no event.
  return !receive();
}

void Device::on_notification() {
  ibv_cq* queue = nullptr;
  void* unused = nullptr;
  if (ibv_get_cq_event(channel_.get(), &queue, &unused) != 0) {
    if (errno != EAGAIN) lose();
    return;
  }
  armed_ = false;
  if (++unacknowledged_ == kBatch) ibv_ack_cq_events(queue, std::exchange(unacknowledged_, 0));
}

void Device::on_path_changed(int port) {
  for (const auto& entry : decltype(links_)(links_)) {
    if (entry.second->port_number() == port) entry.second->on_path_changed();
  }
}

void Device::on_async_events() {
  ibv_async_event event{};
  while (ibv_get_async_event(context_.get(), &event) == 0) {
    const ibv_event_type type = event.event_type;
    const bool last_receive = type == IBV_EVENT_QP_LAST_WQE_REACHED;
    const bool broken =
        type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR || type == IBV_EVENT_QP_ACCESS_ERR;
    auto* link = last_receive || broken ? static_cast<VerbsLink*>(event.element.qp->qp_context) : nullptr;
    const int port = type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_LID_CHANGE ? event.element.port_num : 0;
    ibv_ack_async_event(&event);
    if (port != 0) on_path_changed(port);
    reports_last_receive_ |= last_receive;
    if (link != nullptr) link->on_queue_pair_error(last_receive);
    if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR)
      return lose();
  }
  if (errno != EAGAIN) lose();
}

void Device::add_usage(Usage& usage) {
  refill();
  std::size_t posted = posted_;
  if (!srq_) {
    for (const auto& entry : links_) posted += entry.second->private_ring_size();
  }
  usage.posted_bytes += posted * pool_.block_bytes();
  usage.free_bytes += pool_.free() * pool_.block_bytes();
  usage.held_bytes += (pool_.total() - pool_.free() - posted) * pool_.block_bytes();
  if (srq_)
    usage.shared_ring_low_water =
        std::min({usage.shared_ring_low_water.value_or(SIZE_MAX), low_water_, ring_size_});
}

}  // namespace sdp::verbs
