// Takes commands from the proxy's own user and from root, each on a thread of its own.
#pragma once

#include <functional>
#include <memory>

#include "proxy/config/config.hpp"
#include "sdp/base/unique_fd.hpp"

namespace proxy::exchange {
struct Services;
}

namespace proxy::control {

class LineSocket;

class Service : Pinned {
 public:
  // Gets the connection of a process that asks to take over, on another thread. See server/takeover.hpp.
  using OnSuccessor = std::function<void(std::shared_ptr<LineSocket> successor, bool only_if_draining)>;

  virtual ~Service() = default;
  // Frees the socket's name. Commands that are running go on.
  virtual void stop_listening() = 0;
};

// Serves until the result is destroyed. Fetches run on `worker`. Throws std::runtime_error.
std::unique_ptr<Service> start(const Config& config, exchange::Services& worker,
                               Service::OnSuccessor on_successor);
// A connection to it that never blocks; empty if there can be none.
sdp::UniqueFd open_own(const Config& config);

}  // namespace proxy::control
