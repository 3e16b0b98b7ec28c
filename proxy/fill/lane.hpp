// A download runs in lanes. Each takes turns: one request to one source for the bytes of its claim.
#pragma once

#include "proxy/cluster/schedule.hpp"
#include "proxy/store/claim.hpp"

namespace proxy::fill {

struct Turn {
  std::optional<std::size_t> member;           // Unset for the origin.
  store::Source role = store::Source::Origin;  // As what that member is asked.
  bool is_of_crowd = false;
  bool may_be_referred = false;
  bool is_own_stripe = false;
  bool is_needless = false;  // Another reply will do.
  bool as_it_is = false;     // The request's own range is signed.
  bool is_lifeline = false;  // Its reply is only to be kept at hand.
  std::uint64_t ahead = 0;   // If it is a stripe: the readers will soon want all up to here.
  Duration patience = Duration::max();
  TimePoint not_before;
};

enum class Outcome : std::uint8_t {
  Done,
  Overtaken,  // Others have brought the rest.
  Broken,     // Worth another try.
  Stalled,    // The same, but the reply may yet go on.
  Forbidden,
  Refused,
  Needless,  // Another reply will do, or another call to the same member.
  Referred,
};

struct Lane {
  store::ClaimPtr claim;
  Turn turn;

  // The rest is the plan's own.
  enum State : std::uint8_t { Running, Parked, Retired, Released, Leaving };
  State state = Running;
  std::uint64_t from = 0;  // How far it had come before this turn.
  std::uint64_t stripe = 0;
  std::optional<cluster::Schedule::Turn> scheduled;
  std::optional<std::size_t> giver;  // Whose turn it is, which may be this member itself.
  int relays_failed = 0;
  bool has_asked_holder = false;
  int fruitless = 0;  // Turns in a row at the origin that brought nothing new.
  int members_failed = 0;
  bool reaches_end = false;
  bool has_asked_lifeline = false;
  Duration asked_pause{};
  TimePoint asked_at;
  TimePoint wanted_at;
  TimePoint parked_until;
  TimePoint measured_at;
  std::uint64_t measured_position = 0;
  double rate = 0;  // Bytes a second.
};

}  // namespace proxy::fill
