#pragma once

#include "proxy/common.hpp"

namespace proxy::http {

// 32 bytes.
std::string sha256(Bytes text);

}  // namespace proxy::http
