#pragma once

#include "proxy/config/config.hpp"
#include "proxy/http/request.hpp"
#include "proxy/http/result.hpp"
#include "proxy/io/channel.hpp"
#include "proxy/io/job.hpp"

namespace proxy::exchange {

// Reads and parses a head into `request`. Leaves its text empty if nothing came but blank lines.
Task<Result<>> read_request(Job& job, Channel& client, const Config::Http& limits, http::Request& request);
// Reads its URL, refuses a loop, and settles X-Forwarded-For, so that the cache sees what the origin will.
Result<> prepare_request(http::Request& request, const Config::Http& config, const Address& client);

}  // namespace proxy::exchange
