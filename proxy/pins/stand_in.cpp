#include "proxy/pins/stand_in.hpp"

#include <openssl/crypto.h>

#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "proxy/http/digest.hpp"
#include "proxy/http/text.hpp"

namespace proxy::pins {
namespace {

constexpr Bytes kBlankStart = "sdproxy-blank-";
constexpr Bytes kStandInStart = "sdproxy-pin";
constexpr std::size_t kScopeDigits = 24;

std::string seal_on(Bytes claim, Bytes scope, Bytes secret) {
  return http::to_hex(http::hmac_sha256(secret, http::join("stand-in ", scope, " ", claim)).substr(0, 16));
}

}  // namespace

std::string scope_of(Bytes key) {
  return http::to_hex(http::sha256(http::percent_decoded(key))).substr(0, kScopeDigits);
}

std::string blank_for(Bytes key) { return http::join(kBlankStart, scope_of(key)); }

bool is_stand_in(Bytes text) { return text.starts_with(kStandInStart); }

std::string fill_blanks(Bytes text, const std::vector<StandIn>& stand_ins, Bytes secret) {
  // The client is told to ask again long before it must.
  const std::string dated = boost::replace_all_copy(
      std::string(text), kExpiryBlank, std::to_string(stand_ins.front().until - (kStandInSeconds * 3 / 4)));
  std::string filled;
  Bytes rest = dated;
  for (std::size_t at = 0; (at = rest.find(kBlankStart)) != Bytes::npos;) {
    http::append(filled, rest.substr(0, at), kStandInStart);
    const Bytes scope = rest.substr(at + kBlankStart.size(), kScopeDigits);
    rest.remove_prefix(at + kBlankStart.size() + scope.size());
    for (const StandIn& one : stand_ins) {
      const std::string claim = http::join(one.pin, ".", one.until, ".", boost::join(one.holder, "."));
      http::append(filled, "_", seal_on(claim, scope, secret), ".", claim);
    }
  }
  return filled.append(rest);
}

std::optional<StandIn> read_stand_in(Bytes text, Bytes pin, Bytes key,
                                     const std::vector<std::string>& secrets, std::int64_t now_seconds) {
  for (http::take_until(text, '_'); !text.empty();) {
    Bytes rest = http::take_until(text, '_');
    const Bytes seal = http::take_until(rest, '.');
    const auto has_sealed = [seal, key, claim = rest](const std::string& secret) {
      const std::string right = seal_on(claim, scope_of(key), secret);
      return seal.size() == right.size() && CRYPTO_memcmp(seal.data(), right.data(), right.size()) == 0;
    };
    if (http::take_until(rest, '.') != pin) continue;
    const auto until = sdp::parse_decimal(http::take_until(rest, '.'), INT64_MAX);
    if (until <= static_cast<std::uint64_t>(now_seconds) || std::ranges::none_of(secrets, has_sealed)) break;
    StandIn proven{std::string(pin), {}, static_cast<std::int64_t>(*until)};
    while (!rest.empty()) proven.holder.emplace(http::take_until(rest, '.'));
    return proven;
  }
  return std::nullopt;
}

}  // namespace proxy::pins
