#pragma once

#include <filesystem>

#include "proxy/config/config.hpp"

namespace proxy::config {

// A whole file, which must be UTF-8. Throws ConfigError.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace proxy::config
