// Our side of TLS to a client whose CONNECT we intercept. Shared by the workers.
#pragma once

#include <ctime>
#include <filesystem>

#include "proxy/tls/session.hpp"

namespace proxy::tls {

class Authority;
using AuthorityPtr = std::shared_ptr<Authority>;

// Reads the intermediate in that folder, and never the root's key. Throws std::runtime_error.
AuthorityPtr load_authority(const std::filesystem::path& folder);
bool covers(const Authority& authority, Bytes host);
std::time_t expiry_of(const Authority& authority);
SessionPtr session_to_client(const AuthorityPtr& authority, Bytes host, std::uint16_t port);

}  // namespace proxy::tls
