#pragma once

#include <optional>

#include "proxy/common.hpp"

namespace proxy::squid {

// The RE2 pattern that matches what this POSIX extended one does in the GNU C library; unset if we know none.
std::optional<std::string> to_re2(Bytes posix, bool ignore_case);

}  // namespace proxy::squid
