// What the phases of a request are given.
#pragma once

#include "proxy/cluster/call.hpp"
#include "proxy/context/outages.hpp"
#include "proxy/context/redirects.hpp"
#include "proxy/context/succession.hpp"
#include "proxy/context/uplink.hpp"
#include "proxy/io/errand.hpp"
#include "proxy/log/record.hpp"
#include "proxy/permission/grants.hpp"
#include "proxy/store/hasher.hpp"
#include "proxy/store/store.hpp"
#include "proxy/store/stored_body.hpp"
#include "proxy/tls/authority.hpp"
#include "proxy/upstream/fetch.hpp"

namespace proxy {

namespace pins {
class Shelf;
}

// The ways in for a request that we send on over TLS.
enum class Door : std::uint8_t { Url, Mirror, Intercepted };
inline constexpr std::array<Bytes, 3> kDoorNames{"url", "mirror", "intercepted"};

// What one worker's requests share.
struct Services {
  Loop& loop;
  JobList& jobs;
  const std::shared_ptr<const Config>& config;  // Changes at a reload.
  store::Store& cache;
  store::Hasher& hasher;
  permission::Grants& grants;
  access::Logins& logins;
  upstream::Services& upstream;
  cluster::Peers& peers;
  const Succession& succession;
  Uplink& uplink;
  Outages& outages;
  Redirects& redirects;
  pins::Shelf& pins;
  const std::vector<Services*>& workers;  // Of the others, only the mailbox may be touched.
  Mailbox mailbox{loop};
  JobList chores{};  // Jobs that do not keep the worker from counting as idle.
  std::uint64_t cache_waiters = 0;
  store::ServedBytes served{};
  std::uint64_t fills_resumed = 0;
  struct DigestChecks {
    std::size_t running = 0;
    std::uint64_t matched = 0;
    std::uint64_t mismatched = 0;
  } digests{};
  tls::AuthorityPtr authority = nullptr;  // Changes at a reload.
  tls::HandshakeCounts client_handshakes{};
  std::array<std::uint64_t, kDoorNames.size()> https_requests{};
  log::Throttle failed_interceptions{};
  log::Throttle wrong_digests{};
  bool draining = false;
  bool is_closing = false;  // Its jobs are being ended.
};

// What the phases have done, for the log and the counters, which need it even if one fails.
struct Trail {
  upstream::Progress fetch;
  log::CacheResult cache = log::CacheResult::Bypass;
  std::uint64_t bytes_from_members = 0;  // Of those that the client was sent.
  bool watches_origin = false;  // It has something to fall back on, and so waits only until an outage shows.
  std::shared_ptr<const std::string> pinned_object;  // Its bytes need not be fetched.
};

// One request, and the job that runs it. That is a client's exchange, or a fetch that owns itself.
struct Context {
  Job& job;
  Services& services;
  const std::shared_ptr<const Config>& config;  // The one that the request began with.
  const http::Request& request;
  const access::Caller& caller;
  Trail& trail;

  // Null unless its host is listed.
  [[nodiscard]] const sites::Site* site() const { return sites::site_of(config->sites, request.url.host); }
  [[nodiscard]] const sites::Site& site_rules() const { return sites::or_unlisted(site()); }
};

// What a Context refers to, for work that has no client or may outlive it.
struct KeptRequest : Pinned {
  KeptRequest() = default;
  explicit KeptRequest(const Context& from) : config(from.config), caller(from.caller), trail(from.trail) {
    request.copy_from(from.request);
    caller.request = &request;
  }
  Context on(Job& job, Services& services) { return {job, services, config, request, caller, trail}; }

  std::shared_ptr<const Config> config;
  http::Request request;
  access::Caller caller;
  Trail trail;
};

}  // namespace proxy
