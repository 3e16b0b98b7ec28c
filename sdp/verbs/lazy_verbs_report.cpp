#include <cstdio>

#include "sdp/verbs/lazy_verbs.hpp"

void sdp::verbs::report_missing_library(const std::string& message) {
  std::fprintf(stderr, "%s; install rdma-core and librdmacm\n", message.c_str());
}
