// What sysfs says of a host's RDMA devices, and which of them stands behind each interface.
#pragma once

#include <filesystem>
#include <optional>

#include "ipoib/interfaces.hpp"

namespace ipoib {

struct Port {
  struct Gid {
    std::string value;
    std::string interface;  // RoCE only.
  };

  std::string device;
  int number = 0;
  std::string link_layer;      // "InfiniBand" or "Ethernet".
  std::string state;           // "DOWN", "INIT", "ARMED" or "ACTIVE".
  std::string physical_state;  // "LinkUp", "Polling", "Disabled", ...
  std::string rate;
  std::string node;  // Its file in /dev/infiniband; empty if ib_uverbs is not loaded.
  std::string partition_key;
  std::vector<Gid> gids;
  bool iwarp = false;

  [[nodiscard]] bool is_active() const { return state == "ACTIVE"; }
  [[nodiscard]] std::string name() const { return device + " port " + std::to_string(number); }
};

struct Interface {
  std::string name;
  std::vector<std::string> addresses;  // Without IPv6 link-local ones, which every interface has.
  std::optional<std::size_t> port;     // In Host::ports.
  std::string gid;
  std::string partition_key;
  std::string mode;  // IPoIB only: "datagram" or "connected".
  long mtu = 0;
  bool ipoib = false;
};

struct Host {
  // `root` stands for "/", so that a copy of another host's files can be read.
  static Host read(const std::filesystem::path& root, const std::vector<InterfaceAddress>& addresses);

  std::filesystem::path root;
  std::vector<Port> ports;
  std::vector<Interface> interfaces;
};

// The first line of a small file; empty if it cannot be read.
std::string read_line(const std::filesystem::path& file);
// A decimal or 0x number; 0 if there is none.
long read_number(const std::filesystem::path& file);

}  // namespace ipoib
