// sdp-perf: measures the transport, in the manner of rdma_lat and perftest.
#include <CLI/CLI.hpp>

#include "ipoib/diagnose.hpp"
#include "sdp/base/limits.hpp"
#include "sdp/tools/perf/modes.hpp"

namespace sdp::perf {
namespace {

// The address of a working port of `device`, or of any device if that is empty.
Address address_on_device(const std::string& root, const std::string& device, int port_number) {
  const auto host = ipoib::Host::read(root, ipoib::interface_addresses());
  Failure failure(Exit::NoDevice, device.empty() ? "this host has no RDMA device; see sdproxy doctor"
                                                 : "there is no such port of RDMA device " + device);
  for (std::size_t index = 0; index < host.ports.size(); ++index) {
    const ipoib::Port& port = host.ports[index];
    if ((!device.empty() && port.device != device) || (port_number != 0 && port.number != port_number))
      continue;
    if (const auto finding = diagnose_port(port)) {
      failure = {finding->code == "port_down" ? Exit::PortDown : Exit::NoSubnetManager,
                 finding->problem + "; try: " + finding->fix};
      continue;
    }
    for (const ipoib::Interface& interface : host.interfaces) {
      if (interface.port == index && !interface.addresses.empty())
        return Address::parse_ip(interface.addresses.front()).value_or(Address{});
    }
    failure = {Exit::Unreachable, port.name() + " has no IP address"};
  }
  throw Failure(failure);
}

int run(int argc, char** argv) {
  CLI::App app(
      "Measures latency (lat), throughput (bw) or connects (conn). With no HOST it is the server for all "
      "three.",
      "sdp-perf");
  app.set_version_flag("--version", "sdp-perf " SDPROXY_VERSION);
  app.footer(
      "Exit status: 2 usage, 3 no device, 4 port down, 5 no subnet manager, 6 refused, 7 unreachable, 8 "
      "connection lost, 9 cannot listen.");
  Options options;
  std::string host;
  std::string transport;
  std::string device;
  std::string bind = "0.0.0.0";
  std::string root = "/";
  int device_port = 0;
  std::uint16_t port = 18515;
  const CLI::Range count(1, 100'000'000);
  app.add_option("mode", options.mode)->required()->check(CLI::IsMember({"lat", "bw", "conn"}));
  app.add_option("host", host, "The server");
  app.add_option("-t,--transport", transport, "Default: local for this host, else verbs")
      ->check(CLI::IsMember({"tcp", "verbs", "local"}));
  app.add_option("-d,--device", device, "RDMA device; implies verbs");
  app.add_option("-i,--ib-port", device_port, "Its port")->check(CLI::Range(1, 255));
  app.add_option("-p,--port", port, "IP port")->capture_default_str()->check(CLI::Range(1, 65535));
  app.add_option("--bind", bind, "The server's address")->capture_default_str();
  app.add_option("-s,--size", options.sizes, "Message bytes; may be repeated")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->check(CLI::Range(1, 1 << 28));
  app.add_option("-n,--iterations", options.iterations, "Default: about a second's worth")->check(count);
  app.add_option("-c,--connections", options.connections, "conn: how many to hold")
      ->capture_default_str()
      ->check(CLI::Range(1, 1'000'000));
  app.add_option("-r,--runs", options.runs, "conn: how many times")->capture_default_str()->check(count);
  app.add_option("-z,--zero-copy", options.zero_copy_bytes_min,
                 "The server reads messages of this many bytes or more in place")
      ->check(CLI::Range(1, 1 << 28));
  app.add_flag("!--plain", options.share_links, "One link to a connection");
  app.add_flag("-H,--histogram", options.histogram, "lat: show the spread");
  app.add_flag("--json", options.json, "Print JSON");
  app.add_option("--root", root, "Read sys/ under this folder");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : static_cast<int>(Exit::Usage);
  }

  if (options.mode == "conn") options.sizes.clear();
  if (options.sizes.empty() && options.mode == "lat") options.sizes = {64};
  if (options.sizes.empty() && options.mode == "bw") options.sizes = {64, 1024, 16384, 65536, 1048576};
  const bool names_device = !device.empty() || device_port != 0;
  Route& route = options.route;
  route.transport = names_device && transport.empty() ? Transport::Verbs : parse_transport(transport);
  const auto address = Address::resolve(host.empty() ? bind : host, port);
  if (!address) throw Failure(Exit::Unreachable, "cannot resolve " + (host.empty() ? bind : host));
  route.destination = *address;
  if (route.transport == Transport::Verbs || (!route.transport && !is_own_address(*address))) {
    const Address own = address_on_device(root, device, device_port);
    if (names_device && host.empty()) route.destination = own.with_port(port);
    if (names_device) route.source = own;
  }
  raise_soft_limits();
  host.empty() ? serve(options) : measure(options);
  return 0;
}

}  // namespace
}  // namespace sdp::perf

int main(int argc, char** argv) {
  try {
    return sdp::perf::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "sdp-perf: %s\n", error.what());
    const auto* failure = dynamic_cast<const sdp::perf::Failure*>(&error);
    return failure != nullptr ? static_cast<int>(failure->exit) : 1;
  }
}
