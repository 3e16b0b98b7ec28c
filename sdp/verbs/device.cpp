#include "sdp/verbs/device.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cerrno>

#include "sdp/protocol/hub.hpp"

namespace sdp::verbs {
namespace {

constexpr std::size_t kBatch = 64;
constexpr std::uint32_t kSoftRoceVendor = 0xFFFFFF;
constexpr std::size_t kCompletionsWithSharedQueue = 4095;
constexpr std::size_t kCompletionsWithPrivateRings = 65535;
constexpr auto kUnusedLife = std::chrono::seconds(30);

bool may_lock_any_amount() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

// One engine's even share of RLIMIT_MEMLOCK, less a quarter for the provider's own queues.
std::size_t lockable_bytes(const Settings& settings) {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY || may_lock_any_amount())
    return SIZE_MAX;
  return limit.rlim_cur / 4 * 3 / settings.links_max;
}

bool wants_shared_queue(const Settings& settings, ibv_context& context) {
  ibv_device_attr attributes{};
  // iWARP has no receiver-not-ready retry, so there an empty shared queue would kill connections.
  return settings.srq && context.device->transport_type != IBV_TRANSPORT_IWARP &&
         ibv_query_device(&context, &attributes) == 0 && attributes.max_srq > 0;
}

std::size_t blocks_max(const Settings& settings, ibv_context& context) {
  // Private rings are bounded by the budget instead.
  const std::size_t wanted = wants_shared_queue(settings, context) ? settings.pool_bytes_max() : SIZE_MAX;
  return std::min(wanted, lockable_bytes(settings)) / settings.buffer_bytes;
}

}  // namespace

std::unique_ptr<Device> Device::open(Hub& hub, Poller& poller, ibv_device& device) {
  Context context(ibv_open_device(&device));
  if (!context) return nullptr;
  borrow_descriptor(context->cmd_fd);
  borrow_descriptor(context->async_fd);
  auto opened = std::make_unique<Device>(hub, poller, std::move(context));
  if (opened->start()) return opened;
  const int cause = errno;
  opened.reset();
  errno = cause;
  return nullptr;
}

Device::Device(Hub& hub, Poller& poller, Context context)
    : hub_(hub),
      poller_(poller),
      context_(std::move(context)),
      domain_(ibv_alloc_pd(context_.get())),
      pool_(hub.settings.buffer_bytes, blocks_max(hub.settings, *context_),
            [this](Buffer slab) -> std::optional<Pool::Registration> {
              MemoryRegion region(
                  ibv_reg_mr(domain_.get(), slab.data(), slab.size(), unsigned{IBV_ACCESS_LOCAL_WRITE}));
              if (region) return Pool::Registration{region->lkey, std::move(region)};
              ++hub_.counters.registration_failures;
              warn_of_scarcity();
              return std::nullopt;
            }),
      unused_since_(hub.now) {}

bool Device::start() {
  const Settings& settings = hub_.settings;
  ibv_device_attr attributes{};
  if (!domain_ || ibv_query_device(context_.get(), &attributes) != 0) return false;
  software_ = attributes.vendor_id == kSoftRoceVendor;
  // Under a limit on locked memory, adverts could take what the pool has yet to grow into.
  can_expose_ = (attributes.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) != 0 &&
                lockable_bytes(settings) == SIZE_MAX;
  channel_.reset(ibv_create_comp_channel(context_.get()));
  if (!channel_) return false;
  borrow_descriptor(channel_->fd);

  const bool shared = wants_shared_queue(settings, *context_);
  completions_free_ = std::min<std::size_t>(
      attributes.max_cqe, shared
                              ? std::max(kCompletionsWithSharedQueue, std::size_t{8} * settings.shared_ring)
                              : kCompletionsWithPrivateRings);
  cq_.reset(ibv_create_cq(context_.get(), static_cast<int>(completions_free_), nullptr, channel_.get(), 0));
  if (!cq_) return false;

  if (shared) {
    // Short of memory, the ring takes half of what there is, and leaves the rest for sends.
    ring_size_ = std::min<std::size_t>(
        {settings.shared_ring, static_cast<std::size_t>(attributes.max_srq_wr), completions_free_ / 2});
    if (!pool_.ensure(ring_size_ + 8)) {
      ring_size_ = pool_.total() / 2;
      warn_of_scarcity();
    }
    errno = ENOMEM;
    if (ring_size_ < 2 || !claim_completions(ring_size_)) return false;
    ibv_srq_init_attr wanted{.attr = {.max_wr = static_cast<std::uint32_t>(ring_size_), .max_sge = 1}};
    srq_.reset(ibv_create_srq(domain_.get(), &wanted));
    if (!srq_) return false;
    refill();
  }
  hub_.wake_by(expiry());
  return poller_.add(channel_->fd, EPOLLIN, on_notification_) &&
         poller_.add(context_->async_fd, EPOLLIN, on_async_events_);
}

Device::~Device() {
  poller_.remove(context_->async_fd, on_async_events_);
  if (channel_) poller_.remove(channel_->fd, on_notification_);
  if (cq_) ibv_ack_cq_events(cq_.get(), unacknowledged_);
}

void Device::warn_of_scarcity() {
  static std::atomic_flag warned;
  if (warned.test_and_set()) return;
  const Settings& settings = hub_.settings;
  const std::size_t wanted_kib = settings.pool_bytes_max() * settings.links_max / 3 * 4 / 1024;
  hub_.log(Severity::Warning, "locked memory is short, so " + std::string(hardware()->name) +
                                  " runs on a pool of " +
                                  std::to_string(pool_.total() * pool_.block_bytes() / 1024) +
                                  " KiB. For full speed allow at least " + std::to_string(wanted_kib) +
                                  " KiB: ulimit -l unlimited, LimitMEMLOCK=infinity or --ulimit memlock=-1");
}

QueuePair Device::create_queue_pair(VerbsLink& link, ibv_qp_cap& capacity) {
  ibv_qp_init_attr wanted{.qp_context = &link,
                          .send_cq = cq_.get(),
                          .recv_cq = cq_.get(),
                          .srq = srq_.get(),
                          .cap = capacity,
                          .qp_type = IBV_QPT_RC};
  QueuePair pair(ibv_create_qp(domain_.get(), &wanted));
  if (!pair && capacity.max_inline_data != 0) {
    // No call tells how much a device can inline.
    wanted.cap.max_inline_data = 0;
    pair.reset(ibv_create_qp(domain_.get(), &wanted));
  }
  if (!pair) return pair;
  capacity.max_inline_data = std::min(capacity.max_inline_data, wanted.cap.max_inline_data);
  links_.emplace(pair->qp_num, &link);
  return pair;
}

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

void Device::on_async_events() {
  ibv_async_event event{};
  while (ibv_get_async_event(context_.get(), &event) == 0) {
    const ibv_event_type type = event.event_type;
    const bool last_receive = type == IBV_EVENT_QP_LAST_WQE_REACHED;
    const bool broken =
        type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR || type == IBV_EVENT_QP_ACCESS_ERR;
    auto* link = last_receive || broken ? static_cast<VerbsLink*>(event.element.qp->qp_context) : nullptr;
    ibv_ack_async_event(&event);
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
