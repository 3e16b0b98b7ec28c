// A request that comes by the mirror, or inside an intercepted CONNECT, is rewritten here as if it had named
// its https:// URL. All that follows is then the same for the three.
#pragma once

#include "proxy/config/config.hpp"
#include "proxy/http/request.hpp"
#include "proxy/http/result.hpp"
#include "proxy/sites/links.hpp"

namespace proxy::doors {

// What the CONNECT said, for the requests inside it.
struct Interception {
  std::string endpoint;
  std::string login_field;  // A whole line, or empty.
};

// What the reply to a mirrored request needs.
struct MirrorVisit {
  std::string proxy;  // As the client names it.
  const sites::Site* site = nullptr;
  sites::Links::Marking marking = sites::Links::Marking::None;
  bool has_links = false;       // In its body.
  bool lists_services = false;  // Those are places to log in to, not things to download.
};

// Of a request whose URL has yet to be parsed.
bool is_for_the_mirror(const http::Request& request, const Config& config);
Result<MirrorVisit> enter_by_mirror(http::Request& request, const Config& config);
Result<> enter_by_interception(http::Request& request, const Interception& interception);

// Unset unless it is like a mirror's URL for a listed host.
std::optional<std::string> url_behind_mirror(const http::Url& url, const Config& config);
// For a request that is being pinned: nothing that its client holds may keep a body from coming, and that
// must be plain text, in which secrets can be found.
Result<> ask_in_full(http::Request& request);

inline sites::MirrorList mirror_list(const Config& config) {
  return {config.sites, config.access.connect_ports};
}

}  // namespace proxy::doors
