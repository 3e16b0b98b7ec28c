#pragma once

#include "proxy/access/passwords.hpp"
#include "proxy/cluster/roster.hpp"
#include "proxy/context/outages.hpp"
#include "proxy/context/redirects.hpp"
#include "proxy/context/succession.hpp"
#include "proxy/context/uplink.hpp"
#include "proxy/log/access_log.hpp"
#include "proxy/permission/grants.hpp"
#include "proxy/pins/shelf.hpp"
#include "proxy/server/admission.hpp"
#include "proxy/store/hasher.hpp"
#include "proxy/store/store.hpp"
#include "proxy/tls/handshake.hpp"
#include "proxy/upstream/meter.hpp"
#include "proxy/usage/book.hpp"

namespace proxy {

struct Services;

// All that the workers have in common. Each member's header says why it must be shared.
struct Shared {
  explicit Shared(unsigned threads) : handshaker(threads) {}

  tls::Handshaker handshaker;
  sdp::Budget budget;
  Admission admission{budget};
  store::Store cache{budget};
  store::Hasher hasher;
  permission::Grants grants;
  cluster::Membership membership;
  Succession succession;
  Uplink uplink;
  Outages outages;
  Redirects redirects;
  usage::Book book;
  pins::Shelf pins;
  upstream::Accounts accounts;
  std::vector<Services*> workers;
  access::PasswordChecker passwords;
  log::AccessLog access_log;
  log::Throttle out_of_descriptors;
};

}  // namespace proxy
