// What the streams and links of one thread share. It does no I/O, and time is handed to it.
#pragma once

#include <memory>

#include "sdp/base/budget.hpp"
#include "sdp/protocol/link.hpp"

namespace sdp {

class Hub : Pinned {
 public:
  Hub(Settings initial, Budget& shared_budget) : settings(std::move(initial)), budget(shared_budget) {}
  ~Hub() { close_links(); }

  // Takes ownership; the link lives until it says that it is done.
  template <class T>
  T& adopt(std::unique_ptr<T> link) {
    links.enqueue(*link);
    wake_by(now + settings.handshake_timeout);
    return *link.release();
  }
  void close_links();

  // Tells observers what has happened. False if nothing had.
  bool dispatch();
  // Sends what streams owe, and hands each link's batch to its fabric.
  void flush();
  // Ends the loans of receive buffers, after which the fabrics may reuse them.
  void settle() { counters.bytes_copied_out += inboxes.settle(); }
  // Does what has come due by `now`.
  void tick();
  // Applies new ring limits to live streams.
  void retune();

  void wake_by(TimePoint when) { deadline = std::min(deadline, when); }
  void watch_grown(Stream& stream);
  [[nodiscard]] std::uint16_t first_ring(bool client) const {
    return client ? std::max<std::uint16_t>(settings.ring_min, 4) : settings.ring_min;
  }
  void log(Severity severity, const std::string& text) const {
    if (settings.log) settings.log(severity, text);
  }

  Settings settings;
  Budget& budget;
  Counters counters;
  InboxStore inboxes;
  TimePoint now;
  TimePoint deadline = kNever;  // When tick() is next needed.
  List<Stream, &Stream::ready_hook> ready;
  List<Link, &Link::dirty_hook> dirty;
  List<Link, &Link::member_hook> links;

 private:
  List<Stream, &Stream::grown_hook> grown_;
  TimePoint next_shrink_ = kNever;
};

}  // namespace sdp
