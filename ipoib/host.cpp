#include "ipoib/host.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace ipoib {
namespace {

namespace fs = std::filesystem;
using Ip = std::array<unsigned char, 16>;

constexpr long kHardwareInfiniband = 32;

std::vector<fs::path> children(const fs::path& folder) {
  std::error_code missing;
  std::vector<fs::path> found(fs::directory_iterator(folder, missing), {});
  // By length first, so that 2 comes before 10.
  std::ranges::sort(found, {}, [](const fs::path& path) { return std::pair(path.native().size(), path); });
  return found;
}

// "4: ACTIVE" is ACTIVE.
std::string read_state(const fs::path& file) {
  const std::string line = read_line(file);
  return line.substr(line.find(' ') + 1);
}

// A GID is written like an IPv6 address, and a RoCE GID is one.
Ip parse_ip(const std::string& text) {
  Ip ip{};
  inet_pton(AF_INET6, (text.find(':') == std::string::npos ? "::ffff:" + text : text).c_str(), ip.data());
  return ip;
}

Port read_port(const fs::path& root, const fs::path& device, const fs::path& folder) {
  Port port{.device = device.filename(),
            .number = static_cast<int>(std::strtol(folder.filename().c_str(), nullptr, 10)),
            .link_layer = read_line(folder / "link_layer"),
            .state = read_state(folder / "state"),
            .physical_state = read_state(folder / "phys_state"),
            .rate = read_line(folder / "rate"),
            .partition_key = read_line(folder / "pkeys/0"),
            .iwarp = read_state(device / "node_type") == "RNIC"};
  for (const fs::path& node : children(root / "sys/class/infiniband_verbs")) {
    if (read_line(node / "ibdev") == port.device) port.node = node.filename();
  }
  for (const fs::path& entry : children(folder / "gids")) {
    const std::string value = read_line(entry);
    if (value.empty() || parse_ip(value) == Ip{}) continue;
    port.gids.push_back({value, read_line(folder / "gid_attrs/ndevs" / entry.filename())});
  }
  return port;
}

// An IPoIB hardware address is 4 bytes of flags and queue pair number, then the port's GID.
bool has_guid_of(std::string hardware_address, std::string gid) {
  constexpr std::size_t kGuidDigits = 16;
  std::erase(hardware_address, ':');
  std::erase(gid, ':');
  return gid.size() > kGuidDigits && hardware_address.ends_with(gid.substr(gid.size() - kGuidDigits));
}

// An iWARP GID is the interface's MAC address, padded with zeros. The kernel pairs the two in the same way.
bool has_mac_of(std::string hardware_address, std::string gid) {
  std::erase(hardware_address, ':');
  std::erase(gid, ':');
  return !hardware_address.empty() && gid.starts_with(hardware_address);
}

bool stands_behind(const Port& port, const Port::Gid& gid, const Interface& interface,
                   const std::string& hardware_address) {
  if (interface.ipoib) return has_guid_of(hardware_address, gid.value);
  return gid.interface == interface.name || (port.iwarp && has_mac_of(hardware_address, gid.value));
}

void find_port(Interface& interface, const fs::path& folder, const std::vector<Port>& ports) {
  const std::string hardware_address = read_line(folder / "address");
  for (std::size_t index = 0; index < ports.size(); ++index) {
    for (const Port::Gid& gid : ports[index].gids) {
      if (!stands_behind(ports[index], gid, interface, hardware_address)) continue;
      const bool of_address =
          !interface.addresses.empty() && parse_ip(gid.value) == parse_ip(interface.addresses.front());
      if (!interface.port || of_address) interface.gid = gid.value;
      interface.port = index;
    }
    // Soft-RoCE names its interface here even while that is down, and so has no GID.
    if (!interface.port &&
        read_line(folder / "../../infiniband" / ports[index].device / "parent") == interface.name)
      interface.port = index;
  }
  if (interface.port && !interface.ipoib) interface.partition_key = ports[*interface.port].partition_key;
}

}  // namespace

std::string read_line(const fs::path& file) {
  std::string line;
  std::ifstream in(file.lexically_normal());
  std::getline(in, line);
  return line;
}

long read_number(const fs::path& file) { return std::strtol(read_line(file).c_str(), nullptr, 0); }

Host Host::read(const fs::path& root, const std::vector<InterfaceAddress>& addresses) {
  Host host{root, {}, {}};
  for (const fs::path& device : children(root / "sys/class/infiniband")) {
    for (const fs::path& folder : children(device / "ports"))
      host.ports.push_back(read_port(root, device, folder));
  }
  for (const fs::path& folder : children(root / "sys/class/net")) {
    if (!fs::exists(folder / "mtu")) continue;
    Interface interface{.name = folder.filename(),
                        .partition_key = read_line(folder / "pkey"),
                        .mode = read_line(folder / "mode"),
                        .mtu = read_number(folder / "mtu"),
                        .ipoib = read_number(folder / "type") == kHardwareInfiniband};
    for (const InterfaceAddress& address : addresses) {
      if (address.interface == interface.name && !address.ip.starts_with("fe80:"))
        interface.addresses.push_back(address.ip);
    }
    find_port(interface, folder, host.ports);
    host.interfaces.push_back(std::move(interface));
  }
  return host;
}

}  // namespace ipoib
