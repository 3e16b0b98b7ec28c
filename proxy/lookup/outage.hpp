// Finds out soon that an origin is silent, for a request that has something to fall back on. One slow reply
// is no outage: the origin must also leave a question of ours unanswered.
#pragma once

#include "proxy/lookup/answer.hpp"

namespace proxy::lookup {

// Unset if the origin has been silent for `patience`, or is known to be, or `is_futile` comes to hold.
Task<std::optional<Result<Answer>>> unless_silent(const Context& context, Task<Result<Answer>> answering,
                                                  Duration patience,
                                                  std::function<bool()> is_futile = nullptr);

}  // namespace proxy::lookup
