// The vocabulary that the proxy takes from sdp/.
#pragma once

#include <string>
#include <string_view>

#include "sdp/base/address.hpp"
#include "sdp/base/byte_queue.hpp"
#include "sdp/settings.hpp"

namespace proxy {

using sdp::Address;
using sdp::Buffer;
using sdp::Bytes;
using sdp::Clock;
using sdp::Duration;
using sdp::kNever;
using sdp::Pieces;
using sdp::Pinned;
using sdp::TimePoint;
using sdp::Transport;

// Where a connection upstream leads.
struct Destination {
  Address address;
  std::string full_name;  // Set if a DNS search domain completed the name that was asked for.
};

// Lets a table keyed by std::string be searched with a view.
struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};

}  // namespace proxy
