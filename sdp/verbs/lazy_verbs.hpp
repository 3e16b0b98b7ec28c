#pragma once

#include <string>

namespace sdp::verbs {

// Called once, if the host has RDMA devices but rdma-core cannot be loaded. libsdp.so has its own definition,
// since it may not write to a program's stderr unasked.
void report_missing_library(const std::string& message);

}  // namespace sdp::verbs
