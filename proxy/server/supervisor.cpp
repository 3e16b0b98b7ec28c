#include "proxy/server/supervisor.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "sdp/base/unique_fd.hpp"

namespace proxy {

// One datagram, which is not worth making every host and image carry libsystemd.
void notify_systemd(const std::string& state) {
  const char* name = std::getenv("NOTIFY_SOCKET");
  if (name == nullptr) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t size = std::string_view(name).copy(address.sun_path, sizeof address.sun_path);
  if (address.sun_path[0] == '@') address.sun_path[0] = '\0';
  const sdp::UniqueFd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = 5};
  setsockopt(sender.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  sendto(sender.get(), state.data(), state.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
         offsetof(sockaddr_un, sun_path) + size);
}

void spawn_successor(std::vector<std::string> command) {
  if (std::ranges::count(command, "--takeover") == 0) command.emplace_back("--takeover");
  // Orphaned, it becomes systemd's child. Otherwise a stop may kill it without waiting for it to drain.
  if (std::getenv("NOTIFY_SOCKET") != nullptr) command.insert(command.begin(), {"setsid", "--fork"});
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, arguments.front(), nullptr, nullptr, arguments.data(), environ);
      error != 0)
    throw std::system_error(error, std::generic_category(), "cannot start " + command.front());
}

}  // namespace proxy
