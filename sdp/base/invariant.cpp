#include "sdp/base/invariant.hpp"

#include <cstdio>
#include <cstdlib>

namespace sdp {

void invariant_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "sdp: internal error at %s:%d: %s\n", file, line, condition);
  std::abort();
}

}  // namespace sdp
