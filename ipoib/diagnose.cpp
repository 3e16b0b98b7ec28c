#include "ipoib/diagnose.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <set>

namespace ipoib {
namespace {

namespace fs = std::filesystem;
using Findings = std::vector<Finding>;

constexpr std::uint64_t kLockedBytesWanted = std::uint64_t{64} << 20;
constexpr std::uint64_t kDescriptorsWanted = 16384;
constexpr long kBacklogWanted = 1024;

std::optional<Finding> diagnose_node(const Host& host, const std::string& name) {
  const fs::path node = host.root / "dev/infiniband" / name;
  if (access(node.c_str(), R_OK | W_OK) == 0) return std::nullopt;
  if (errno != ENOENT)
    return Finding{Finding::Error, "node_forbidden", "this user may not open /dev/infiniband/" + name,
                   "chmod 666 /dev/infiniband/" + name};
  const bool contained = fs::exists(host.root / ".dockerenv") ||
                         fs::exists(host.root / "run/.containerenv") ||
                         std::getenv("KUBERNETES_SERVICE_HOST") != nullptr;
  return Finding{Finding::Error, "no_node",
                 "/dev/infiniband/" + name + " is missing" + (contained ? " from this container" : ""),
                 contained ? "docker run --device /dev/infiniband --network host ..."
                           : "apt-get install rdma-core && udevadm trigger"};
}

// A container is often given only one of the host's devices, which is no fault if that one can be used.
void diagnose_device_nodes(const Host& host, Findings& findings) {
  const bool another_works = std::ranges::any_of(
      host.interfaces, [&host](const Interface& interface) { return can_listen(host, interface); });
  std::set<std::string> seen{""};
  for (const Port& port : host.ports) {
    auto finding = seen.insert(port.node).second ? diagnose_node(host, port.node) : std::nullopt;
    if (!finding) continue;
    finding->problem += ", so " + port.device + " cannot be used";
    if (another_works) finding->severity = Finding::Warning;
    findings.push_back(std::move(*finding));
  }
}

void diagnose_software(const Host& host, const Process& process, Findings& findings) {
  const auto add = [&findings](std::optional<Finding> finding) {
    if (finding) findings.push_back(std::move(*finding));
  };
  const auto missing_module = [](const std::string& name) {
    return Finding{Finding::Error, "no_module", "the kernel module " + name + " is not loaded",
                   "modprobe " + name};
  };
  diagnose_device_nodes(host, findings);
  if (std::ranges::all_of(host.ports, &std::string::empty, &Port::node)) add(missing_module("ib_uverbs"));
  add(fs::exists(host.root / "sys/class/misc/rdma_cm") ? diagnose_node(host, "rdma_cm")
                                                       : missing_module("rdma_ucm"));
  if (std::ranges::count(findings, Finding::Error, &Finding::severity) == 0 && process.usable_devices == 0) {
    add(Finding{Finding::Error, "no_provider", "libibverbs has no provider for " + host.ports.front().device,
                "apt-get install ibverbs-providers"});
  }
}

void diagnose_fabric(const Host& host, Findings& findings) {
  const std::size_t first = findings.size();
  for (std::size_t index = 0; index < host.ports.size(); ++index) {
    const Port& port = host.ports[index];
    const auto interface = std::ranges::find(host.interfaces, std::optional(index), &Interface::port);
    const bool found = interface != host.interfaces.end();
    const bool infiniband = port.link_layer == "InfiniBand";
    if (auto finding = diagnose_port(port)) {
      if (found && !infiniband) finding->fix = "ip link set " + interface->name + " up";
      findings.push_back(std::move(*finding));
    } else if (!found) {
      findings.push_back({Finding::Error, "no_interface",
                          port.name() + " has no network interface in this namespace",
                          infiniband ? "modprobe ib_ipoib" : "docker run --network host ..."});
    }
  }
  for (const Interface& interface : host.interfaces) {
    if (!interface.port || !host.ports[*interface.port].is_active() || !interface.addresses.empty()) continue;
    findings.push_back({Finding::Error, "no_address",
                        interface.name + " has no IP address, and SDP finds its peers by address",
                        "ip address add ADDRESS/PREFIX dev " + interface.name + " && ip link set " +
                            interface.name + " up"});
  }
  // A spare port is no fault while another works.
  if (std::ranges::any_of(host.interfaces,
                          [&host](const Interface& interface) { return can_listen(host, interface); })) {
    for (std::size_t index = first; index < findings.size(); ++index)
      findings[index].severity = Finding::Warning;
  }
}

void diagnose_limits(const Host& host, const Process& process, Findings& findings) {
  if (!host.ports.empty() && process.locked_bytes_max < kLockedBytesWanted) {
    findings.push_back(
        {process.can_lock_enough ? Finding::Warning : Finding::Error, "low_memlock",
         "only " + std::to_string(process.locked_bytes_max / 1024) + " KiB may be locked, so " +
             (process.can_lock_enough ? "the buffer pool will be small" : "no buffer pool fits"),
         "ulimit -l unlimited   # LimitMEMLOCK=infinity, or --ulimit memlock=-1"});
  }
  if (process.descriptors_max < kDescriptorsWanted) {
    findings.push_back({Finding::Warning, "low_nofile",
                        "only " + std::to_string(process.descriptors_max) +
                            " files may be open, and each origin connection is one",
                        "ulimit -n 1048576   # LimitNOFILE=1048576, or --ulimit nofile=1048576"});
  }
  for (const std::string key : {"net.rdma_ucm.max_backlog", "net.core.somaxconn"}) {
    std::string file = key;
    std::ranges::replace(file, '.', '/');
    if (const long backlog = read_number(host.root / "proc/sys" / file);
        backlog > 0 && backlog < kBacklogWanted) {
      findings.push_back({Finding::Warning, "small_backlog",
                          key + " is " + std::to_string(backlog) + ", so a burst of connects is dropped",
                          "sysctl -w " + key + "=4096"});
    }
  }
}

}  // namespace

Process Process::current() {
  rlimit locked{};
  rlimit descriptors{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return {locked.rlim_max, descriptors.rlim_max, {}};  // The proxy lifts its soft limits to these.
}

std::optional<Finding> diagnose_port(const Port& port) {
  if (port.is_active()) return std::nullopt;
  if (port.link_layer == "InfiniBand" && port.physical_state == "LinkUp") {
    return Finding{Finding::Error, "no_subnet_manager",
                   port.name() + " has a link, but no subnet manager has set it up",
                   "systemctl start opensm   # on one host of the fabric"};
  }
  return Finding{Finding::Error, "port_down", port.name() + " is down (" + port.physical_state + ")",
                 port.physical_state == "Disabled"
                     ? "ibportstate -C " + port.device + " -D 0 " + std::to_string(port.number) + " enable"
                     : "rdma link show   # after checking the cable and the switch port"};
}

bool can_listen(const Host& host, const Interface& interface) {
  if (!interface.port || interface.addresses.empty()) return false;
  const Port& port = host.ports[*interface.port];
  return port.is_active() && !port.node.empty() && !diagnose_node(host, port.node);
}

std::vector<Finding> diagnose(const Host& host, const Process& process) {
  Findings findings;
  if (host.ports.empty()) {
    findings.push_back({Finding::Error, "no_device",
                        "this host has no RDMA device, so only tcp and local will work",
                        "modprobe mlx5_ib   # your adapter's driver; or in software: rdma link add rxe0 type "
                        "rxe netdev eth0"});
  } else {
    diagnose_software(host, process, findings);
    diagnose_fabric(host, findings);
  }
  diagnose_limits(host, process, findings);
  return findings;
}

ConnectedModeCost connected_mode_cost(const Host& host, std::uint64_t peers) {
  constexpr std::uint64_t kBufferBytes = 65536;
  const auto parameter = [&host](const char* name, long fallback) {
    const long value = read_number(host.root / "sys/module/ib_ipoib/parameters" / name);
    return static_cast<std::uint64_t>(value > 0 ? value : fallback);
  };
  const std::uint64_t ring_bytes = parameter("recv_queue_size", 256) * kBufferBytes;
  return {ring_bytes, ring_bytes * std::min(peers, parameter("max_nonsrq_conn_qp", 128))};
}

}  // namespace ipoib
