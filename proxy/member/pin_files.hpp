#pragma once

#include "proxy/context/context.hpp"

namespace proxy::member {

// False if the connection is of no more use.
Task<bool> send_pin_file(const Context& context, const cluster::Question& question,
                         cluster::MemberChannel& channel);

}  // namespace proxy::member
