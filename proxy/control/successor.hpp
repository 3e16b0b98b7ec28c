#pragma once

#include "proxy/config/config.hpp"
#include "proxy/context/succession.hpp"

namespace proxy::control {

// Has the process that took over from us discard these keys. On a worker, without blocking it.
Task<Done> tell_successor(Job& job, const Config& config, const Succession& succession, std::string keys);

}  // namespace proxy::control
