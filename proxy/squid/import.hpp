// Turns a squid.conf into our config. Where it cannot say the same, it denies more and never less.
#pragma once

#include "proxy/squid/draft.hpp"

namespace proxy::squid {

// Throws ConfigError for a file that Squid would not take either, or would not read as its author meant.
Draft import_conf(const std::filesystem::path& file);

}  // namespace proxy::squid
