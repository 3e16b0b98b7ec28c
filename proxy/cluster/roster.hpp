// Who is in the cluster, as this member sees it.
#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "proxy/cluster/copy_register.hpp"
#include "proxy/cluster/crowds.hpp"
#include "proxy/cluster/fair_clock.hpp"
#include "proxy/cluster/hash_ledger.hpp"
#include "proxy/cluster/placement.hpp"
#include "proxy/config/config.hpp"
#include "sdp/base/unique_fd.hpp"

namespace proxy::cluster {

// For each worker. A member may have thousands of peers, and each link is a queue pair.
inline constexpr std::size_t kIdleLinksMax = 32;

// One of a member's addresses, as on each of its adapters.
struct Rail {
  Address address;
  std::atomic<TimePoint> shunned_until{};
  std::atomic<TimePoint> sdp_again_at{};  // Until then it is dialled by TCP.
};

// Its state is shared by the workers, so that one's wait spares the others theirs.
struct Member {
  Address address;
  bool is_self = false;
  std::atomic<bool> down{false};        // Passed over until it answers a probe.
  std::atomic<bool> is_silent{false};   // That is why it is down.
  std::atomic<bool> is_missing{false};  // It has not answered a look. That is only shown.
  std::atomic<bool> has_answered{false};
  std::atomic<TimePoint> next_probe{};  // kNever while one runs.
  std::deque<Rail> rails;               // The first has its `address`.
  std::atomic<std::size_t> stripe_calls{0};
  std::atomic<std::size_t> other_calls{0};
  std::atomic<unsigned> missed_news{0};
  std::atomic<TimePoint> doubted_until{};  // It may not know of the copies that we took before.

  [[nodiscard]] bool seems_down() const { return down || is_missing; }
  // Why it last did.
  std::string problem() {
    const std::scoped_lock lock(mutex);
    return last_problem;
  }
  void set_problem(Bytes cause) {
    const std::scoped_lock lock(mutex);
    last_problem = cause;
  }
  std::mutex mutex;
  std::string last_problem;
};
using MemberPtr = std::shared_ptr<Member>;

// Never changed once published.
struct Roster {
  std::vector<MemberPtr> members;  // In order of address, and never empty.
  std::vector<MemberId> ids;       // The same order.
  std::optional<std::size_t> self;
  std::vector<std::size_t> group;  // Those that relay for us, and we for them. Empty if we are not listed.
  bool is_on_one_host = true;

  // Equal for equal lists.
  [[nodiscard]] std::uint64_t digest() const;
  // Null if it is not listed.
  [[nodiscard]] MemberPtr find(const Address& address) const;
  // Whether or not it is up.
  [[nodiscard]] const MemberPtr& home_of(Bytes key) const { return members[Placement(ids, key).owner(0)]; }
};
using RosterPtr = std::shared_ptr<const Roster>;

// Whether this proxy is what answers at that address.
bool is_ours(const Config& config, const Address& address);

struct Listed {
  Address address;
  unsigned rack = 0;  // From 1; 0 if the config names none.
  std::vector<Address> more_rails;
  auto operator<=>(const Listed&) const = default;
};

// What the workers share of the cluster.
class Membership : Pinned {
 public:
  enum Source : std::uint8_t { FromOwner, FromNextInRank, FromOrigin, FromRelay };
  static constexpr std::array<Bytes, 4> kSourceNames{"owner", "next", "origin", "relay"};

  // Null if there is no cluster, or no member is known yet.
  RosterPtr roster();
  // Members that stay keep their state.
  void publish(std::vector<Listed> listed, const Config& config);
  bool lists(const MemberPtr& member);

  // We may not have heard of writes to the copies that we took until then: those of this home, or with null,
  // all.
  void doubt_copies(Member* home, TimePoint until);
  [[nodiscard]] bool is_in_doubt(const Member& home, TimePoint taken) const {
    return taken <= std::max(all_doubted_until_.load(), home.doubted_until.load());
  }
  // The others give up on a member that is silent for `timeout`, so after such a pause we doubt all.
  void note_awake(TimePoint now, Duration timeout);
  [[nodiscard]] bool has_slept(TimePoint now) const { return now > awake_until_.load(); }
  // Changes whenever an answer of is_in_doubt() may.
  [[nodiscard]] std::uint32_t doubts() const { return doubts_; }

  // Payload bytes between us and other members.
  std::atomic<std::uint64_t> sent_bytes{0};
  std::atomic<std::uint64_t> received_bytes{0};
  std::atomic<std::uint64_t> set_aside_bytes{0};
  std::array<std::atomic<std::uint64_t>, kSourceNames.size()> stripes_read{};
  std::atomic<std::uint64_t> questions{0};
  std::atomic<std::uint64_t> failures{0};
  std::atomic<std::uint64_t> strangers{0};  // Those that said they were members, and did not prove it.
  // Our disk has had no room for a stripe, so until then we take on no new ones.
  std::atomic<TimePoint> full_until{};
  HashLedger hashes;
  CopyRegister copies;
  Crowds crowds;
  FairClock uplink_clock;
  // Gives a connection to our own control socket. Set before any request.
  std::function<sdp::UniqueFd()> open_control;

 private:
  std::mutex mutex_;
  RosterPtr roster_;
  std::atomic<TimePoint> all_doubted_until_{};
  std::atomic<TimePoint> awake_until_{kNever};
  std::atomic<std::uint32_t> doubts_{1};
};

}  // namespace proxy::cluster
