#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "ipoib/diagnose.hpp"
#include "proxy/cli/client.hpp"
#include "proxy/cli/commands.hpp"
#include "sdp/base/limits.hpp"
#include "sdp/verbs/entry.hpp"

namespace proxy::cli {
namespace {

using Json = nlohmann::ordered_json;

Json describe(const ipoib::Host& host, const ipoib::Interface& interface, unsigned peers) {
  Json out{{"name", interface.name},
           {"addresses", interface.addresses},
           {"mtu", interface.mtu},
           {"can_listen", can_listen(host, interface)}};
  if (interface.port) {
    const ipoib::Port& port = host.ports[*interface.port];
    out.update({{"device", port.device},
                {"port", port.number},
                {"link_layer", port.link_layer},
                {"iwarp", port.iwarp},
                {"state", port.state},
                {"rate", port.rate},
                {"gid", interface.gid},
                {"partition_key", interface.partition_key}});
  }
  if (interface.ipoib) {
    const auto cost = connected_mode_cost(host, peers);
    out["ipoib"] = {{"mode", interface.mode},
                    {"peers", peers},
                    {"connected_mode_bytes_with_srq", cost.with_shared_queue_bytes},
                    {"connected_mode_bytes_without_srq", cost.without_shared_queue_bytes}};
  }
  return out;
}

void print_interface(const ipoib::Host& host, const ipoib::Interface& interface, unsigned peers) {
  fmt::print(
      "{}: {}\n", interface.name,
      interface.addresses.empty() ? "no address" : fmt::to_string(fmt::join(interface.addresses, ", ")));
  if (!interface.port) return fmt::print("  no RDMA device\n");
  const ipoib::Port& port = host.ports[*interface.port];
  fmt::print("  {}, {}, {}, {}\n  GID {}, partition key {}, MTU {}\n", port.name(),
             port.iwarp ? "iWARP" : port.link_layer, port.state, port.rate, interface.gid,
             interface.partition_key, interface.mtu);
  if (interface.ipoib) {
    const auto cost = connected_mode_cost(host, peers);
    fmt::print(
        "  IPoIB in {} mode. For {} peers, connected mode's receive rings take {} MiB with a shared queue, "
        "{} MiB without.\n",
        interface.mode, peers, cost.with_shared_queue_bytes >> 20, cost.without_shared_queue_bytes >> 20);
  }
  fmt::print("  SDP {} listen here\n", can_listen(host, interface) ? "can" : "cannot");
}

void print_json(const Json& report) {
  fmt::print("{}\n", report.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

int doctor(const DoctorOptions& options) {
  const auto host = ipoib::Host::read(options.root, ipoib::interface_addresses());
  auto process = ipoib::Process::current();
  if (options.root == "/") {
    sdp::raise_soft_limits();  // As the proxy does.
    process.usable_devices = sdp::verbs::refresh_devices();
    process.can_lock_enough = sdp::lockable_bytes() >= sdp::Settings{}.locked_bytes_min();
  }
  const auto findings = diagnose(host, process);
  const bool healthy = std::ranges::count(findings, ipoib::Finding::Error, &ipoib::Finding::severity) == 0;

  Json report{{"verbs", healthy}, {"interfaces", Json::array()}, {"findings", Json::array()}};
  for (const auto& interface : host.interfaces) {
    options.json ? report["interfaces"].push_back(describe(host, interface, options.peers))
                 : print_interface(host, interface, options.peers);
  }
  for (const auto& finding : findings) {
    const Bytes severity = finding.severity == ipoib::Finding::Error ? "error" : "warning";
    report["findings"].push_back(
        {{"severity", severity}, {"code", finding.code}, {"problem", finding.problem}, {"fix", finding.fix}});
    if (!options.json) fmt::print("\n{}: {}\n  fix: {}\n", severity, finding.problem, finding.fix);
  }
  options.json ? print_json(report)
               : fmt::print("\nThis host {} do SDP over RDMA.\n", healthy ? "can" : "cannot");
  return healthy ? 0 : 1;
}

int probe(const DoctorOptions& options) {
  // A proxy answers this itself, so nothing goes upstream.
  constexpr Bytes kRequest =
      "OPTIONS http://sdproxy.invalid/ HTTP/1.1\r\nHost: sdproxy.invalid\r\nMax-Forwards: 0\r\nConnection: "
      "close\r\n\r\n";
  const Address address = resolve_endpoint(options.proxy);
  Json report;
  bool over_sdp = false;
  for (const Transport transport : sdp::kTransports) {
    bool answered = false;
    std::string detail;
    try {
      const Answer answer = ask(address, transport, kRequest);
      answered = true;
      detail = fmt::format("{} answered {}", answer.server == "sdproxy" ? "sdproxy" : "another server",
                           answer.status);
    } catch (const std::runtime_error& error) {
      detail = transport == Transport::Local && !is_own_address(address) ? "the proxy is on another host"
                                                                         : error.what();
    }
    over_sdp |= answered && transport != Transport::Tcp;
    report[name_of(transport)] = {{"ok", answered}, {"detail", detail}};
    if (!options.json) fmt::print("{:<6} {:<7} {}\n", name_of(transport), answered ? "ok" : "failed", detail);
  }
  if (options.json) print_json(report);
  return over_sdp ? 0 : 1;
}

}  // namespace proxy::cli
