#pragma once

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sdp {

// An address in the form that socket calls take.
struct SocketAddress {
  union {
    sockaddr_in6 v6{};
    sockaddr_in v4;
  };
  socklen_t length = sizeof(sockaddr_in6);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&v6); }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&v6); }
};

// An IP address and port. IPv4 is held in its IPv6-mapped form, so each address has one spelling.
struct Address {
  std::array<std::uint8_t, 16> ip{};
  std::uint32_t scope = 0;
  std::uint16_t port = 0;

  static std::optional<Address> from(const sockaddr* address);
  // A bare literal: "10.0.0.1", "::1", "fe80::1%ib0".
  static std::optional<Address> parse_ip(std::string_view text, std::uint16_t port = 0);
  // A literal with a port: "10.0.0.1:3128", "[::1]:3128".
  static std::optional<Address> parse(std::string_view text);
  // Blocks on DNS, so it is for tools. Prefers IPv4.
  static std::optional<Address> resolve(const std::string& host, std::uint16_t port);
  static Address any_v4(std::uint16_t port);
  static Address loopback_v4();
  static Address loopback_v6() { return {.ip = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}}; }
  static std::optional<Address> of_socket(int fd);

  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] bool is_wildcard() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] bool is_link_local() const;
  [[nodiscard]] int family() const { return is_v4() ? AF_INET : AF_INET6; }
  [[nodiscard]] Address with_port(std::uint16_t new_port) const { return {ip, scope, new_port}; }
  [[nodiscard]] SocketAddress to_socket() const { return to_socket(family()); }
  [[nodiscard]] SocketAddress to_socket(int socket_family) const;
  [[nodiscard]] std::string ip_text() const;
  [[nodiscard]] std::string text() const;

  auto operator<=>(const Address&) const = default;
};

// A CIDR block.
struct Network {
  Address base;
  std::uint8_t prefix_bits = 128;  // Of the IPv6 form.

  // "10.0.0.0/8", "fc00::/7" or one address.
  static std::optional<Network> parse(std::string_view text);
  [[nodiscard]] bool contains(const Address& address) const;
};

struct InterfaceAddress {
  std::string interface;
  Address address;
};
std::vector<InterfaceAddress> own_addresses();

// Whether an interface of this host has the address. Asks the kernel each time.
bool is_own_address(const Address& address);
// Whether that one interface has it.
bool is_address_of(std::string_view interface, const Address& address);

// A whole string of decimal digits that is at most `max`.
std::optional<std::uint64_t> parse_decimal(std::string_view text, std::uint64_t max);

}  // namespace sdp
