// What takes the place of a token or signature: a blank on the disk, and a stand-in in a replay. A stand-in
// says who its holder is to one pin, and only members can make one.
#pragma once

#include <functional>

#include "proxy/pins/manifest.hpp"

namespace proxy::pins {

// A link's whole query becomes this, its Place's query_hash, a dash and a blank.
inline constexpr Bytes kLinkParameter = "sdproxy-pin=";
inline constexpr Bytes kExpiryBlank = "sdproxy-blank-expiry";
inline constexpr std::int64_t kStandInSeconds = 3600;

// A link's stand-in opens only its own key, and a token's has the scope of the empty key.
std::string scope_of(Bytes key);
std::string blank_for(Bytes key);

struct StandIn {
  std::string pin;
  Identity holder;
  std::int64_t until = 0;  // In seconds.
};

// A client may need any of several pins that have the same reply, so one text speaks for them all.
std::string fill_blanks(Bytes text, const std::vector<StandIn>& stand_ins, Bytes secret);
bool is_stand_in(Bytes text);
// Unset unless it is for this pin and key, and good now.
std::optional<StandIn> read_stand_in(Bytes text, Bytes pin, Bytes key,
                                     const std::vector<std::string>& secrets, std::int64_t now_seconds);

}  // namespace proxy::pins
