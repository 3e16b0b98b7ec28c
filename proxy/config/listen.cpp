#include "proxy/config/listen.hpp"

#include <net/if.h>

#include <stdexcept>

#include "ipoib/interfaces.hpp"
#include "proxy/http/text.hpp"

namespace proxy {

std::optional<ListenSpec> ListenSpec::parse(Bytes text) {
  if (const auto address = Address::parse(text)) return ListenSpec{*address, {}};
  const Bytes name = http::take_until(text, ':');
  const auto port = sdp::parse_decimal(text, UINT16_MAX);
  if (!port || !http::is_host_name(name) || http::is_digit(name.front()) || name.size() >= IF_NAMESIZE)
    return std::nullopt;
  const Address loopback = Address::loopback_v4().with_port(static_cast<std::uint16_t>(*port));
  return ListenSpec{loopback, http::equals_ignoring_case(name, "localhost") ? "" : std::string(name)};
}

std::vector<Address> ListenSpec::addresses() const {
  if (interface.empty()) return {address};
  std::vector<Address> found;
  for (const auto& [name, ip] : ipoib::interface_addresses()) {
    const auto own = Address::parse_ip(ip, address.port);
    if (name == interface && own && (own->is_v4() || !own->is_link_local())) found.push_back(*own);
  }
  if (!found.empty()) return found;
  throw std::runtime_error(
      "server.listen: " +
      (if_nametoindex(interface.c_str()) == 0 ? "there is no interface " + interface : "the interface " + interface + " has no address"));
}

}  // namespace proxy
