// Members know each other by TLS 1.3 with a key made from their secret, and no certificate. No I/O;
// docs/internals/cluster-protocol.md has the details.
#pragma once

#include <span>
#include <vector>

#include "proxy/tls/session.hpp"

namespace proxy::cluster {

// A caller's `problem` if the member lacks the secret that was tried.
inline constexpr Bytes kSecretUnknown = "it has none of our secrets";

// TLS can offer one key at a time, here that of `secrets[tried]`.
tls::SessionPtr session_to_member(std::span<const std::string> secrets, std::size_t tried,
                                  const Address& member, bool trusts_fabric);

// The answering end. The handshake fills in the last two.
struct Callee {
  std::vector<std::string> secrets;
  std::function<bool(const Address&)> is_own_address;
  bool trusts_fabric = false;
  std::string secret;           // The one that the caller's key was made from.
  bool caller_retries = false;  // It offered a secret that we lack, but has one of ours too.
};
tls::SessionPtr session_from_member(std::shared_ptr<Callee> callee);

// Whether both ends trust the fabric. Their frames then lie outside TLS, and these two put into it what must
// be secret.
bool has_clear_frames(const tls::Session& session);
std::string seal(tls::Session& session, Bytes secret);
// Unset if it is damaged.
std::optional<std::string> unseal(tls::Session& session, Bytes records);

}  // namespace proxy::cluster
