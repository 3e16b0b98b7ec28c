#pragma once

#include "proxy/config/value.hpp"

namespace proxy::config {

struct Key {
  enum Applies : std::uint8_t { OnReload, OnRestart };

  Bytes name;
  Applies applies;
  std::string fallback;  // As TOML; empty if the key is unset by default.
  std::function<void(const Value&, Config&)> read;
};

// Every key, in the order in which they must be read.
const std::vector<Key>& keys();

}  // namespace proxy::config
