#pragma once

#include "proxy/config/value.hpp"

namespace proxy::config {

// Throws toml::parse_error for what is not TOML, and ConfigError for a key that is nested too deeply.
toml::table parse_document(Bytes text, const std::string& source);

}  // namespace proxy::config
