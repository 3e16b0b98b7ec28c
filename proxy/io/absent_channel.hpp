#pragma once

#include <cerrno>

#include "proxy/io/channel.hpp"

namespace proxy {

// The client of a request that we make ourselves: it behaves as one that has hung up.
class AbsentChannel final : public Channel {
 public:
  using Channel::Channel;

  Bytes peek(std::size_t /*most*/) override { return {}; }
  void consume(std::size_t /*count*/) override {}
  std::size_t read(Buffer /*into*/) override { return 0; }
  bool has_input() override { return true; }
  [[nodiscard]] bool at_end() const override { return false; }
  [[nodiscard]] bool read_failed() const override { return true; }
  [[nodiscard]] int error() const override { return ENOTCONN; }
  [[nodiscard]] bool connected() const override { return false; }
  std::size_t write(Pieces /*pieces*/) override { return 0; }
  void shutdown() override {}
  void abort() override {}
};

}  // namespace proxy
