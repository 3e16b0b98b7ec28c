// Who downloaded how much. Only bodies count, and a tunnel's bytes towards its client.
#pragma once

#include <map>

#include "proxy/common.hpp"

namespace proxy::usage {

struct Amounts {
  std::uint64_t delivered = 0;  // To clients.
  std::uint64_t fetched = 0;    // From origins and parents.

  Amounts& operator+=(const Amounts& more) {
    delivered += more.delivered;
    fetched += more.fetched;
    return *this;
  }
  [[nodiscard]] bool is_empty() const { return delivered == 0 && fetched == 0; }
};

// A user's name begins with one of these.
inline constexpr Bytes kUnixUser = "uid ";
inline constexpr Bytes kLogin = "login ";
inline constexpr Bytes kAddress = "host ";
// For all that a limit leaves without a row of its own.
inline constexpr Bytes kOthers = "(others)";

struct Account {
  std::string user;
  std::string site;
  auto operator<=>(const Account&) const = default;
};
using Rows = std::map<Account, Amounts>;

// Where a client's bytes came from.
enum class Source : std::uint8_t { Store, Member, Origin };
inline constexpr std::array<Bytes, 3> kSourceNames{"store", "member", "origin"};

}  // namespace proxy::usage
