#pragma once

#include <ctime>
#include <optional>

#include "proxy/common.hpp"

namespace proxy::http {

// Any of the three forms in RFC 9110, section 5.6.7, and nothing looser.
std::optional<std::time_t> parse_date(Bytes text);
// Valid until the next call on this thread.
Bytes format_date(std::time_t time);

}  // namespace proxy::http
