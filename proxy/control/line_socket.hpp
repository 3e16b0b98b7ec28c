// The Unix socket by which `sdproxy cache` reaches a running proxy: one line of JSON in, and lines of JSON
// out.
#pragma once

#include <list>
#include <nlohmann/json.hpp>

#include "proxy/config/config.hpp"
#include "sdp/base/unique_fd.hpp"

namespace proxy::control {

using Json = nlohmann::ordered_json;

// On one line. Bytes that are not UTF-8 are replaced.
std::string to_line(const Json& message);

// Every call may block, and throws std::runtime_error.
class LineSocket {
 public:
  static constexpr std::size_t kLineBytesMax = std::size_t{4} << 20;

  // The name is abstract and comes from the first of server.listen, so nothing is written and no key must be
  // set.
  static sdp::UniqueFd listen(const Config& config);
  // With `for_anyone`, the proxy may be another user's.
  static LineSocket connect(const Config& config, bool for_anyone = false);
  // Unset if nothing listens.
  static std::optional<LineSocket> find(const Config& config);
  // From the proxy itself. These neither block nor throw.
  static sdp::UniqueFd connect_own(const Config& config);
  static sdp::UniqueFd connect_successor(const Config& config);
  explicit LineSocket(sdp::UniqueFd socket) : socket_(std::move(socket)) {}

  [[nodiscard]] uid_t peer_user() const;
  [[nodiscard]] pid_t peer_process() const;
  // From now on, a call that waits this long fails.
  void set_patience(Duration patience);
  void send(const Json& message, int attached = -1) const;
  // The descriptor of the oldest message that has been received with one.
  sdp::UniqueFd take_attached();
  // Whether receive() has something to begin with.
  [[nodiscard]] bool has_input() const;
  // Unset at the end.
  std::optional<Json> receive();
  // From any thread: ends a call that is waiting, and fails those to come.
  void shut_down() const;

 private:
  sdp::UniqueFd socket_;
  std::string unread_;
  std::list<sdp::UniqueFd> attached_;
  int patience_ms_ = -1;
};

}  // namespace proxy::control
