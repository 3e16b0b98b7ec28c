// Makes a device's queues and pins its pool, within what the driver and RLIMIT_MEMLOCK allow.
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "sdp/base/limits.hpp"
#include "sdp/protocol/hub.hpp"
#include "sdp/verbs/device.hpp"

namespace sdp::verbs {
namespace {

constexpr std::uint32_t kSoftRoceVendor = 0xFFFFFF;
constexpr std::uint32_t kInlineStep = 16;
// Others in this process may unpin memory at any time.
constexpr auto kRegisterAgainAfter = std::chrono::seconds(1);
constexpr const char* kHowToRaise = "ulimit -l unlimited, LimitMEMLOCK=infinity or --ulimit memlock=-1";

std::string kib(std::size_t bytes) { return std::to_string(bytes / 1024) + " KiB"; }

bool wants_shared_queue(const Settings& settings, ibv_context& context) {
  ibv_device_attr attributes{};
  // iWARP has no receiver-not-ready retry, so there an empty shared queue would kill connections.
  return settings.srq && context.device->transport_type != IBV_TRANSPORT_IWARP &&
         ibv_query_device(&context, &attributes) == 0 && attributes.max_srq > 0;
}

// Each vector is an interrupt on its own core. Threads take them in turn, and processes start at different
// ones.
int next_vector(const ibv_context& context) {
  static std::atomic<unsigned> taken;
  return static_cast<int>((getpid() + taken++) % std::max(context.num_comp_vectors, 1));
}

void warn_of_no_locked_memory(const Hub& hub, const ibv_device& device) {
  static std::atomic_flag warned;
  const std::size_t limit = lockable_bytes();
  if (limit == SIZE_MAX || warned.test_and_set()) return;
  hub.log(Severity::Warning, "cannot use " + std::string(device.name) +
                                 ": locked memory (RLIMIT_MEMLOCK) is limited to " + kib(limit) +
                                 ", which leaves too little. Raise it: " + kHowToRaise);
}

std::unique_ptr<Device> construct(Hub& hub, Poller& poller, ibv_device& device) {
  const bool can_lock = lockable_bytes() >= hub.settings.locked_bytes_min();
  errno = ENOMEM;
  Context context(can_lock ? ibv_open_device(&device) : nullptr);
  if (!context) return nullptr;
  borrow_descriptor(context->cmd_fd);
  borrow_descriptor(context->async_fd);
  return std::make_unique<Device>(hub, poller, std::move(context));
}

}  // namespace

std::unique_ptr<Device> Device::open(Hub& hub, Poller& poller, ibv_device& device) {
  auto opened = construct(hub, poller, device);
  if (opened && opened->start()) return opened;
  const int cause = errno;
  opened.reset();
  if (cause == ENOMEM) warn_of_no_locked_memory(hub, device);
  errno = cause;
  return nullptr;
}

Device::Device(Hub& hub, Poller& poller, Context context)
    : hub_(hub),
      poller_(poller),
      context_(std::move(context)),
      domain_(ibv_alloc_pd(context_.get())),
      plan_(Plan::make(hub.settings, wants_shared_queue(hub.settings, *context_), lockable_bytes(),
                       count_devices().count)),
      pool_(hub.settings.buffer_bytes, plan_.blocks_max, [this](Buffer slab) { return register_slab(slab); }),
      unused_since_(hub.now) {}

Device::~Device() {
  poller_.remove(context_->async_fd, on_async_events_);
  if (channel_) poller_.remove(channel_->fd, on_notification_);
  if (cq_) ibv_ack_cq_events(cq_.get(), unacknowledged_);
}

bool Device::start() {
  ibv_device_attr attributes{};
  if (!domain_ || ibv_query_device(context_.get(), &attributes) != 0) return false;
  constexpr int kReadsAtOnce = 8;
  reads_at_once_ = static_cast<std::uint8_t>(
      std::clamp(std::min(attributes.max_qp_rd_atom, attributes.max_qp_init_rd_atom), 1, kReadsAtOnce));
  software_ = attributes.vendor_id == kSoftRoceVendor;
  const ibv_fork_status forks = hub_.settings.may_fork ? ibv_is_fork_initialized() : IBV_FORK_UNNEEDED;
  if (forks == IBV_FORK_DISABLED) {
    hub_.log(
        Severity::Warning,
        "the program used verbs before we could call ibv_fork_init, so a fork may break its connections; "
        "set RDMAV_FORK_SAFE=1");
  }
  // Under a limit on locked memory, adverts could take what the pool has yet to grow into. And where
  // ibv_fork_init is at work, the program's own pages would be missing from a child while they are
  // advertised.
  can_expose_ = (attributes.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) != 0 &&
                lockable_bytes() == SIZE_MAX && forks == IBV_FORK_UNNEEDED;
  channel_.reset(ibv_create_comp_channel(context_.get()));
  if (!channel_) return false;
  borrow_descriptor(channel_->fd);

  plan_.completions = std::min<std::size_t>(plan_.completions, attributes.max_cqe);
  if (!create_completion_queue()) return false;
  if (plan_.shared_ring > 0 && !create_shared_queue(attributes.max_srq_wr)) return false;
  hub_.wake_by(expiry());
  return poller_.add(channel_->fd, EPOLLIN, on_notification_) &&
         poller_.add(context_->async_fd, EPOLLIN, on_async_events_);
}

bool Device::create_completion_queue() {
  const int vector = next_vector(*context_);
  for (;; plan_.completions /= 2) {
    cq_.reset(
        ibv_create_cq(context_.get(), static_cast<int>(plan_.completions), nullptr, channel_.get(), vector));
    completions_free_ = plan_.completions;
    if (cq_ || errno != ENOMEM || plan_.completions / 2 < kCompletionsMin) return cq_ != nullptr;
  }
}

bool Device::create_shared_queue(std::size_t size_max) {
  const bool plan_is_short = plan_.shared_ring < hub_.settings.shared_ring;
  plan_.shared_ring = std::min({plan_.shared_ring, size_max, plan_.completions / 2});
  // Before the pool, which may take all the locked memory that is left.
  ibv_srq_init_attr wanted{.attr = {.max_wr = static_cast<std::uint32_t>(plan_.shared_ring), .max_sge = 1}};
  srq_.reset(ibv_create_srq(domain_.get(), &wanted));
  if (!srq_) return false;
  grow_ring();
  if (plan_is_short) warn_of_scarcity();
  errno = ENOMEM;
  return ring_size_ >= 2 && claim_completions(plan_.shared_ring);
}

void Device::grow_ring() {
  if (ring_size_ == plan_.shared_ring) return;
  const bool fits = pool_.ensure(plan_.shared_ring - posted_ + kBlocksLeftForSends);
  ring_size_ = fits ? plan_.shared_ring : std::clamp(pool_.total() / 2, ring_size_, plan_.shared_ring);
  refill();
}

std::optional<Pool::Registration> Device::register_slab(Buffer slab) {
  // The function, not the macro of the same name, which needs its flags to be a constant.
  const auto pin = [this](Buffer bytes) {
    return MemoryRegion((ibv_reg_mr)(domain_.get(), bytes.data(), bytes.size(), IBV_ACCESS_LOCAL_WRITE));
  };
  MemoryRegion region = pin(slab);
  // Only the kernel knows how much is left, so we ask it by pinning that much for a moment.
  std::vector<char> headroom(region ? plan_.headroom_bytes : 0);
  if (region && (headroom.empty() || pin(headroom)))
    return Pool::Registration{region->lkey, std::move(region)};
  ++hub_.counters.registration_failures;
  register_again_ = hub_.now + kRegisterAgainAfter;
  hub_.wake_by(register_again_);
  warn_of_scarcity();
  return std::nullopt;
}

TimePoint Device::tick() {
  if (hub_.now >= register_again_ && !lost_) {
    register_again_ = kNever;
    pool_.try_again();
    grow_ring();
    if (!starved.empty()) pool_.ensure(1);
  }
  return std::min(lost_ ? kNever : register_again_, expiry());
}

void Device::warn_of_scarcity() {
  static std::atomic_flag warned;
  if (warned.test_and_set()) return;
  const Settings& settings = hub_.settings;
  const std::size_t wanted = settings.pool_bytes_max() * settings.links_max * count_devices().count / 3 * 4;
  hub_.log(Severity::Advice, "locked memory is short, so " + std::string(hardware()->name) +
                                 " runs on a small pool. For full speed allow at least " + kib(wanted) +
                                 ": " + kHowToRaise);
}

LinkShape Device::shared_link_shape() const {
  return links_.size() < plan_.full_size_links ? kSharedLink : kShortSharedLink;
}

QueuePair Device::create_queue_pair(VerbsLink& link, ibv_qp_cap& capacity) {
  const auto lower = [](std::uint32_t& value, std::uint32_t limit) { value = std::min(value, limit); };
  lower(capacity.max_inline_data, inline_bytes_max_);
  for (bool inline_lowered = false;;) {
    ibv_qp_init_attr wanted{.qp_context = &link,
                            .send_cq = cq_.get(),
                            .recv_cq = cq_.get(),
                            .srq = srq_.get(),
                            .cap = capacity,
                            .qp_type = IBV_QPT_RC};
    if (QueuePair pair{ibv_create_qp(domain_.get(), &wanted)}) {
      lower(capacity.max_inline_data, wanted.cap.max_inline_data);
      if (inline_lowered) inline_bytes_max_ = capacity.max_inline_data;
      links_.emplace(pair->qp_num, &link);
      return pair;
    }
    if (errno == ENOMEM && capacity.max_send_wr > kShortSharedLink.send_depth) {
      capacity.max_send_wr = kShortSharedLink.send_depth;
      lower(capacity.max_inline_data, kShortSharedLink.inline_bytes);
    } else if (capacity.max_inline_data > 0) {
      // No call tells how much a device can inline.
      inline_lowered = errno != ENOMEM;
      capacity.max_inline_data -= std::min(capacity.max_inline_data, kInlineStep);
    } else {
      const int cause = errno;
      if (cause == ENOMEM) warn_of_no_locked_memory(hub_, *hardware());
      errno = cause;
      return nullptr;
    }
  }
}

}  // namespace sdp::verbs
