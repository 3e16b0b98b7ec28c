#include "sdp/base/address.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <charconv>
#include <cstring>

namespace sdp {
namespace {
constexpr std::array<std::uint8_t, 12> kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};
constexpr std::size_t kV4Offset = kMappedPrefix.size();
}  // namespace

std::optional<std::uint64_t> parse_decimal(std::string_view text, std::uint64_t max) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value > max) return std::nullopt;
  return value;
}

Address Address::any_v4(std::uint16_t port) {
  Address result{.port = port};
  std::ranges::copy(kMappedPrefix, result.ip.begin());
  return result;
}

Address Address::loopback_v4() {
  Address result = any_v4(0);
  result.ip[kV4Offset] = 127;
  result.ip.back() = 1;
  return result;
}

std::optional<Address> Address::from(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  if (address->sa_family == AF_INET) {
    sockaddr_in v4{};
    std::memcpy(&v4, address, sizeof v4);
    Address result = any_v4(ntohs(v4.sin_port));
    std::memcpy(&result.ip[kV4Offset], &v4.sin_addr, sizeof v4.sin_addr);
    return result;
  }
  if (address->sa_family != AF_INET6) return std::nullopt;
  sockaddr_in6 v6{};
  std::memcpy(&v6, address, sizeof v6);
  Address result{.scope = v6.sin6_scope_id, .port = ntohs(v6.sin6_port)};
  std::memcpy(result.ip.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
  return result;
}

std::optional<Address> Address::of_socket(int fd) {
  SocketAddress name;
  if (getsockname(fd, name.get(), &name.length) != 0) return std::nullopt;
  return from(name.get());
}

std::optional<Address> Address::parse_ip(std::string_view text, std::uint16_t port) {
  std::array<char, INET6_ADDRSTRLEN + IF_NAMESIZE + 1> literal{};
  if (text.size() >= literal.size() || text.find('\0') != std::string_view::npos) return std::nullopt;
  std::ranges::copy(text, literal.begin());
  Address result = any_v4(port);
  if (inet_pton(AF_INET, literal.data(), &result.ip[kV4Offset]) == 1) return result;
  if (const auto percent = text.find('%'); percent != std::string_view::npos) {
    literal[percent] = '\0';
    result.scope = if_nametoindex(&literal[percent + 1]);
    if (result.scope == 0) return std::nullopt;
  }
  if (inet_pton(AF_INET6, literal.data(), result.ip.data()) == 1) return result;
  return std::nullopt;
}

std::optional<Address> Address::parse(std::string_view text) {
  const auto colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const auto port = parse_decimal(text.substr(colon + 1), UINT16_MAX);
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find(':') != std::string_view::npos) {
    return std::nullopt;
  }
  return port ? parse_ip(host, static_cast<std::uint16_t>(*port)) : std::nullopt;
}

std::optional<Address> Address::resolve(const std::string& host, std::uint16_t port) {
  addrinfo* list = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, nullptr, &list) != 0) return std::nullopt;
  std::optional<Address> best;
  for (const addrinfo* entry = list; entry != nullptr && !(best && best->is_v4()); entry = entry->ai_next)
    best = from(entry->ai_addr);
  freeaddrinfo(list);
  return best ? std::optional(best->with_port(port)) : best;
}

bool Address::is_v4() const { return std::memcmp(ip.data(), kMappedPrefix.data(), kV4Offset) == 0; }

bool Address::is_wildcard() const { return ip == Address{}.ip || ip == any_v4(0).ip; }

bool Address::is_loopback() const {
  return is_v4() ? ip[kV4Offset] == 127 : std::memcmp(ip.data(), &in6addr_loopback, ip.size()) == 0;
}

bool Address::is_link_local() const {
  return is_v4() ? ip[kV4Offset] == 169 && ip[kV4Offset + 1] == 254 : ip[0] == 0xFE && (ip[1] & 0xC0) == 0x80;
}

SocketAddress Address::to_socket(int socket_family) const {
  SocketAddress result;
  if (socket_family == AF_INET) {
    result.v4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {}, .sin_zero = {}};
    std::memcpy(&result.v4.sin_addr, &ip[kV4Offset], sizeof result.v4.sin_addr);
    result.length = sizeof result.v4;
  } else {
    result.v6.sin6_family = AF_INET6;
    result.v6.sin6_port = htons(port);
    result.v6.sin6_scope_id = scope;
    std::memcpy(&result.v6.sin6_addr, ip.data(), ip.size());
  }
  return result;
}

std::string Address::ip_text() const {
  std::array<char, INET6_ADDRSTRLEN> literal{};
  return inet_ntop(family(), &ip[is_v4() ? kV4Offset : 0], literal.data(), literal.size());
}

std::string Address::text() const {
  return (is_v4() ? ip_text() : "[" + ip_text() + "]") + ":" + std::to_string(port);
}

std::optional<Network> Network::parse(std::string_view text) {
  const auto slash = text.find('/');
  const auto base = Address::parse_ip(text.substr(0, slash));
  if (!base) return std::nullopt;
  if (slash == std::string_view::npos) return Network{*base};
  const unsigned width = text.find(':') == std::string_view::npos ? 32 : 128;
  const auto bits = parse_decimal(text.substr(slash + 1), width);
  if (!bits) return std::nullopt;
  return Network{*base, static_cast<std::uint8_t>(128 - width + *bits)};
}

bool Network::contains(const Address& address) const {
  const std::size_t whole = prefix_bits / 8;
  const unsigned rest = prefix_bits % 8;
  if (std::memcmp(base.ip.data(), address.ip.data(), whole) != 0) return false;
  return rest == 0 || (base.ip[whole] ^ address.ip[whole]) >> (8 - rest) == 0;
}

std::vector<InterfaceAddress> own_addresses() {
  std::vector<InterfaceAddress> found;
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return found;
  for (const ifaddrs* entry = interfaces; entry != nullptr; entry = entry->ifa_next) {
    const std::string_view label = entry->ifa_name;  // An alias is labelled like "eth0:1".
    if (const auto address = Address::from(entry->ifa_addr))
      found.push_back({std::string(label.substr(0, label.find(':'))), *address});
  }
  freeifaddrs(interfaces);
  return found;
}

bool is_own_address(const Address& address) {
  if (address.is_loopback() || address.is_wildcard()) return true;
  return std::ranges::any_of(own_addresses(),
                             [&](const InterfaceAddress& own) { return own.address.ip == address.ip; });
}

bool is_address_of(std::string_view interface, const Address& address) {
  return std::ranges::any_of(own_addresses(), [&](const InterfaceAddress& own) {
    const bool both_loopback = own.address.is_loopback() && address.is_loopback();
    return own.interface == interface && (own.address.ip == address.ip || both_loopback);
  });
}

}  // namespace sdp
