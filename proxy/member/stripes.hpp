// Answers a member that asks for a stripe. Its word is the grant: it has checked its client's permission.
// The client's own request comes too, for whatever we must fetch.
#pragma once

#include "proxy/context/context.hpp"

namespace proxy::member {

// For Stripe and Lifeline. False if the connection is of no more use.
Task<bool> send_stripe(const Context& context, const cluster::Question& question,
                       cluster::MemberChannel& channel);

inline void decline(cluster::MemberChannel& channel, std::string cause) {
  channel.send_note(cluster::encode(cluster::Reply{.cause = std::move(cause)}));
}

}  // namespace proxy::member
