// One thread's share of one RDMA device: a completion queue, a shared receive queue and a pool.
// device_setup.cpp makes them, and device.cpp runs them.
//
// It opens a context of its own instead of using librdmacm's, so that asynchronous events come to the
// thread that owns the queue pair, and a forked child shares nothing with its parent.
#pragma once

#include <unordered_map>

#include "sdp/base/poller.hpp"
#include "sdp/verbs/link.hpp"
#include "sdp/verbs/plan.hpp"

namespace sdp::verbs {

class Device : Pinned {
 public:
  // Null, with errno set, on failure.
  static std::unique_ptr<Device> open(Hub& hub, Poller& poller, ibv_device& device);
  Device(Hub& hub, Poller& poller, Context context);
  ~Device();

  [[nodiscard]] ibv_device* hardware() const { return context_->device; }
  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] bool has_shared_queue() const { return srq_ != nullptr; }
  [[nodiscard]] bool reports_last_receive() const { return reports_last_receive_; }
  [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }
  [[nodiscard]] bool can_expose() const { return can_expose_; }
  // RDMA reads that one link may have under way, in each direction.
  [[nodiscard]] std::uint8_t reads_at_once() const { return reads_at_once_; }
  Pool& pool() { return pool_; }
  // The block returns to the pool once the hub has settled.
  void lend(Block& block) { block.next = std::exchange(lent_, &block); }
  // How long a sender waits when it finds our shared queue empty, in InfiniBand's encoding.
  [[nodiscard]] std::uint8_t retry_timer() const;

  // What the next shared link can afford.
  [[nodiscard]] LinkShape shared_link_shape() const;
  // Lowers `capacity` to what the device and the locked memory allow.
  QueuePair create_queue_pair(VerbsLink& link, ibv_qp_cap& capacity);
  void forget(std::uint32_t queue_pair);

  // A completion queue that overflows is fatal to everything on it, so every request that could
  // complete first claims an entry. Small claims, such as a probe's, may use the last few.
  [[nodiscard]] bool claim_completions(std::size_t count, std::size_t leaving = kCompletionsSpare);
  void return_completions(std::size_t count) { completions_free_ += count; }
  // A private ring must leave this many for sends.
  [[nodiscard]] std::size_t completions_for_sends() const {
    return std::min<std::size_t>(1024, plan_.completions / 4);
  }
  // Unsignalled sends hold theirs until a later one completes, which on an idle link is long.
  [[nodiscard]] bool completions_scarce() const { return completions_free_ < plan_.completions / 4; }
  void warn_of_scarcity();

  bool receive();
  // Takes in every completion there is, as before a queue pair is closed.
  void drain();
  void recycle();
  bool arm();
  void add_usage(Usage& usage);

  // The device has gone, or failed for good.
  void lose();
  [[nodiscard]] bool lost() const { return lost_; }
  // Returns when it next needs a call.
  TimePoint tick();
  // When an unused device should close; never while it has links.
  [[nodiscard]] TimePoint expiry() const;

  List<VerbsLink, &VerbsLink::starved_hook> starved;  // Links that wait for a buffer or a completion entry.

  static constexpr std::size_t kCompletionsSpare = 64;

 private:
  bool start();
  bool create_completion_queue();
  bool create_shared_queue(std::size_t size_max);
  std::optional<Pool::Registration> register_slab(Buffer slab);
  void grow_ring();
  void on_path_changed(int port);
  std::size_t poll_batch();
  void on_completion(const ibv_wc& completion);
  void refill();
  void on_notification();
  void on_async_events();

  Hub& hub_;
  Poller& poller_;
  Context context_;
  ProtectionDomain domain_;
  Plan plan_;
  Pool pool_;
  CompletionChannel channel_;
  CompletionQueue cq_;
  SharedQueue srq_;
  Poller::Callback on_notification_{[this] { on_notification(); }};
  Poller::Callback on_async_events_{[this] { on_async_events(); }};
  std::unordered_map<std::uint32_t, VerbsLink*> links_;
  Block* lent_ = nullptr;
  std::size_t ring_size_ = 0;
  std::size_t posted_ = 0;
  std::size_t low_water_ = SIZE_MAX;
  std::size_t completions_free_ = 0;
  unsigned unacknowledged_ = 0;
  std::uint32_t inline_bytes_max_ = UINT32_MAX;
  TimePoint unused_since_;
  TimePoint register_again_ = kNever;
  std::uint8_t reads_at_once_ = 1;
  bool armed_ = false;
  bool lost_ = false;
  bool software_ = false;
  bool can_expose_ = false;
  bool reports_last_receive_ = false;
};

}  // namespace sdp::verbs
