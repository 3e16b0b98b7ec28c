// Takes commands, each on a thread of its own. All but a few are only for the proxy's own user and root.
#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>

#include "proxy/config/config.hpp"
#include "sdp/base/unique_fd.hpp"

namespace proxy {
struct Services;
namespace pins {
class Recording;
}
}  // namespace proxy

namespace proxy::control {

class LineSocket;

// What only the server can do. These are called on the command's own thread.
struct Hooks {
  // Gets the connection of a process that asks to take over. See server/takeover.hpp.
  std::function<void(std::shared_ptr<LineSocket> successor, bool only_if_draining)> on_successor;
  // Returns its last word; unset for a command that is not one of its own.
  std::function<std::optional<nlohmann::ordered_json>(const nlohmann::ordered_json& request,
                                                      const LineSocket& client)>
      on_command;
  // Gets a connection of a command that is being pinned.
  std::function<void(sdp::UniqueFd socket, const Address& peer, std::shared_ptr<pins::Recording> recording)>
      on_recorded_client;
};

class Service : Pinned {
 public:
  virtual ~Service() = default;
  // Frees the socket's name. Commands that are running go on.
  virtual void stop_listening() = 0;
};

// Serves until the result is destroyed. Fetches run on `worker`. Throws std::runtime_error.
std::unique_ptr<Service> start(const Config& config, Services& worker, Hooks hooks);
// A connection to it that never blocks; empty if there can be none.
sdp::UniqueFd open_own(const Config& config);

}  // namespace proxy::control
