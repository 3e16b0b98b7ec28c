// When an end of a link may sleep, and when the other must wake it.
//
// Each end stores, then loads what the other stores: the sleeper its flags and then the positions, its peer a
// position and then the flags. At least one must see the other's store. Only sequential consistency on all
// four promises that; with an acquire load, a CPU such as Arm's may run the load first, and both miss.
//
// `Control` is RingControl. It is a parameter so that a test can run the peer between any two steps.
#pragma once

#include <atomic>

namespace sdp::local {

// The caller must look at both rings once more before it sleeps.
template <class Control>
void announce_sleep(Control& in, Control& out, bool waits_for_room) {
  // In this order. A peer that took the wish for room while we still seemed awake would ring for neither.
  in.reader_asleep.store(1);
  if (waits_for_room) out.writer_waits.store(1);
}

// After publishing. True if the peer must be woken, which is then the caller's duty alone.
template <class Control>
bool take_sleeper(Control& out) {
  return out.reader_asleep.load() != 0 && out.reader_asleep.exchange(0) != 0;
}

// After releasing. True if the peer asked to hear of room.
template <class Control>
bool take_wish_for_room(Control& in) {
  return in.writer_waits.load() != 0 && in.writer_waits.exchange(0) != 0;
}

}  // namespace sdp::local
