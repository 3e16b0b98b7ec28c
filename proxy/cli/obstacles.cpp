#include "proxy/cli/obstacles.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "proxy/disk/directory.hpp"
#include "proxy/http/text.hpp"
#include "sdp/verbs/entry.hpp"

namespace proxy::cli {
namespace {

namespace fs = std::filesystem;

void check_address(Bytes key, const Address& address, std::vector<Address>& taken) {
  const auto clashes = [&address](const Address& other) {
    return address.port != 0 && other.port == address.port && other.is_v4() == address.is_v4() &&
           (other.ip == address.ip || other.is_wildcard() || address.is_wildcard());
  };
  if (const auto other = std::ranges::find_if(taken, clashes); other != taken.end())
    throw ConfigError(
        http::join(key, ": ", address.text(), " overlaps ", other->text(), " in server.listen"));
  taken.push_back(address);
  const sdp::UniqueFd probe(socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sdp::SocketAddress name = address.to_socket();
  if (!probe || (bind(probe.get(), name.get(), name.length) != 0 && errno != EADDRINUSE))
    throw ConfigError(http::join(key, ": cannot listen on ", address.text(), ": ", std::strerror(errno)));
}

void check_listeners(const Config& config) {
  std::vector<Address> taken;
  for (const ListenSpec& spec : config.server.listen) {
    for (const Address& address : spec.addresses()) check_address("server.listen", address, taken);
  }
  const auto& named = config.server.transports;
  if (named && named->contains(Transport::Verbs) &&
      (sdp::verbs::refresh_devices() == 0 || std::ranges::all_of(taken, &Address::is_loopback)))
    throw ConfigError(
        "server.transports: verbs needs an RDMA device's address in server.listen; run sdproxy doctor");
  if (config.admin.listen) check_address("admin.listen", *config.admin.listen, taken);
}

void check_access_log(const Config& config) {
  const fs::path file = config.log.access;
  if (file.empty() || file == "stdout") return;
  errno = EISDIR;
  const bool can_write = !fs::is_directory(file) &&
                         ::access((fs::exists(file) ? file : file.parent_path() / "").c_str(), W_OK) == 0;
  if (!can_write)
    throw ConfigError(http::join("log.access: cannot open ", file.string(), ": ", std::strerror(errno)));
}

// A disk that merely cannot be written is no obstacle: the proxy starts, and tries it again.
void check_disk(const Config& config) {
  for (const std::string& path : config.cache.disk_paths) disk::Directory(path).inspect();
}

}  // namespace

std::vector<std::string> obstacles_to_start(const Config& config) {
  std::vector<std::string> obstacles;
  for (const auto step : {check_listeners, check_access_log, check_disk}) {
    try {
      step(config);
    } catch (const std::runtime_error& error) {
      obstacles.emplace_back(error.what());
    }
  }
  return obstacles;
}

}  // namespace proxy::cli
