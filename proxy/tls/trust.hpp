// Our side of TLS to origins: whom we believe, and the sessions that can be resumed. Shared by the workers.
#pragma once

#include <filesystem>

#include "proxy/tls/session.hpp"

namespace proxy::tls {

class Trust;
using TrustPtr = std::shared_ptr<Trust>;

// The system's roots, and those in `trust_file` unless that is empty. Throws std::runtime_error.
TrustPtr load_trust(const std::filesystem::path& trust_file);
SessionPtr session_to_origin(const TrustPtr& trust, Bytes host, std::uint16_t port);

}  // namespace proxy::tls
