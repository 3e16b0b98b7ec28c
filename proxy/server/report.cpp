#include "proxy/server/report.hpp"

#include "proxy/server/worker.hpp"
#include "proxy/server/worker_exchange.hpp"
#include "proxy/store/disk_tier.hpp"

namespace proxy {
namespace {

using namespace metrics;  // NOLINT(google-build-using-namespace): this file is a list of its names.

void add_transport(Bytes name, const Counters::ByTransport& totals, Scrape& scrape) {
  scrape.add(kAccepted, {name}, totals.accepted);
  scrape.add(kSentBytes, {name}, totals.bytes_sent);
  scrape.add(kReceivedBytes, {name}, totals.bytes_received);
  scrape.add(kRequestDuration, {name}, totals.duration);
  for (std::size_t reason = 0; reason < kRefusals.size(); ++reason)
    scrape.add(kRefused, {name, kRefusals[reason].label}, totals.refused[reason]);
  for (std::size_t status = 0; status < totals.by_status.size(); ++status) {
    // The usual ones start at zero, so that their first increase shows in a rate.
    const bool usual = status == 200 || status == 502 || status == 504;
    if (usual || totals.by_status[status] != 0)
      scrape.add(kRequests, {name, std::to_string(status)}, totals.by_status[status]);
  }
}

void add_handshakes(Bytes side, const tls::HandshakeCounts& counts, Scrape& scrape) {
  scrape.add(kHandshakes, {side, "full"}, counts.full);
  scrape.add(kHandshakes, {side, "resumed"}, counts.resumed);
  scrape.add(kHandshakes, {side, "failed"}, counts.failed);
}

void add_engine(sdp::Engine& engine, Scrape& scrape) {
  const sdp::Usage usage = engine.usage();
  for (const Transport transport : {Transport::Verbs, Transport::Local})
    scrape.add(kLinks, {name_of(transport)}, usage.links[index_of(transport)]);
  scrape.add(kPool, {"posted"}, usage.posted_bytes);
  scrape.add(kPool, {"held"}, usage.held_bytes);
  scrape.add(kPool, {"free"}, usage.free_bytes);
  if (usage.shared_ring_low_water)
    scrape.keep_lowest(kLowWater, static_cast<double>(*usage.shared_ring_low_water));

  const sdp::Counters& totals = engine.counters();
  scrape.add(kCreditStalls, {}, totals.credit_stalls);
  scrape.add(kRingResizes, {"grow"}, totals.ring_grows);
  scrape.add(kRingResizes, {"shrink"}, totals.ring_shrinks);
  scrape.add(kProtocolErrors, {}, totals.protocol_errors);
  scrape.add(kLinkFailures, {}, totals.link_failures);
  scrape.add(kRegistrationFailures, {}, totals.registration_failures);
  scrape.add(kCopiedOut, {}, totals.bytes_copied_out);
  scrape.add(kCopiedIn, {}, totals.bytes_copied_in);
  scrape.add(kBypassed, {}, totals.bytes_bypassed);
  scrape.add(kZeroCopy, {"sent"}, totals.zero_copy_bytes_sent);
  scrape.add(kZeroCopy, {"received"}, totals.zero_copy_bytes_received);
  scrape.add(kAdvertsDeclined, {}, totals.adverts_declined);
  scrape.add(kOperations, {"send"}, totals.send_requests);
  scrape.add(kOperations, {"receive"}, totals.receive_requests);
  scrape.add(kOperations, {"doorbell"}, totals.doorbells);
  scrape.add(kOperations, {"completion"}, totals.completions);
  scrape.add(kOperations, {"wakeup"}, totals.wakeups_sent);
}

}  // namespace

void add_counters(Worker& worker, Scrape& scrape) {
  for (const auto& [failure, count] : worker.counters.failures) {
    const auto [status, kind, via_parent] = failure;
    scrape.add(kFailures,
               {std::to_string(status), kind,
                status < 500 ? ""
                : via_parent ? "parent"
                             : "origin"},
               count);
  }
  for (const auto& [rule, count] : worker.counters.denials) scrape.add(kDenials, {rule}, count);
  const Counters& totals = worker.counters;
  for (const Transport transport : sdp::kTransports)
    add_transport(name_of(transport), totals.transports[index_of(transport)], scrape);
  for (std::size_t result = 0; result < totals.cache_results.size(); ++result) {
    scrape.add(kCacheRequests, {log::kCacheResultNames[result]}, totals.cache_results[result]);
  }
  for (std::size_t door = 0; door < kDoorNames.size(); ++door)
    scrape.add(kHttpsRequests, {kDoorNames.at(door)}, worker.services.https_requests.at(door));
  add_handshakes("client", worker.services.client_handshakes, scrape);
  scrape.add(kCacheWaiters, {}, worker.services.cache_waiters);
  scrape.add(kCacheServed, {"memory"}, worker.services.served.from_memory);
  scrape.add(kCacheServed, {"disk"}, worker.services.served.from_disk);
  const store::ServedBytes& served = worker.services.served;
  const std::array by_cache{served.from_memory + served.from_disk - served.from_members - served.from_origin,
                            served.from_members, served.from_origin};
  for (std::size_t source = 0; source < by_cache.size(); ++source)
    scrape.add(kDelivered, {usage::kSourceNames.at(source)},
               by_cache.at(source) + worker.upstream.tallies.delivered.at(source));
  scrape.add(kUpstreamReceived, {}, worker.upstream.tallies.fetched);
  scrape.add(kCacheResumed, {}, worker.services.fills_resumed);
  scrape.add(kDigestChecks, {"matched"}, worker.services.digests.matched);
  scrape.add(kDigestChecks, {"mismatched"}, worker.services.digests.mismatched);
  const auto& fetches = worker.upstream.counters;
  scrape.add(kUpstreamConnects, {"opened"}, fetches.opened);
  scrape.add(kUpstreamConnects, {"reused"}, fetches.reused);
  scrape.add(kUpstreamConnects, {"failed"}, fetches.failed);
  scrape.add(kUpstreamRetries, {}, fetches.retries);
  add_handshakes("origin", fetches.handshakes, scrape);
  scrape.add(kUpstreamIdle, {}, worker.upstream.pool.size());
  scrape.add(kDnsQueries, {}, worker.upstream.resolver.queries());
  add_engine(worker.loop().engine(), scrape);
}

void add_cache(store::Store& store, Scrape& scrape) {
  const auto memory = store.usage();
  scrape.add(kCacheMemory, {}, memory.bytes);
  scrape.add(kCacheUrls, {}, memory.urls);
  scrape.add(kCacheEvictions, {}, memory.evictions);
  if (store.disks().empty()) return;
  const auto sum = [&store](const auto& figure) {
    std::uint64_t total = 0;
    for (const auto& tier : store.disks()) total += figure(tier->disk);
    return total;
  };
  using disk::Disk;
  scrape.add(kDiskUp, {},
             sum([](const Disk& one) { return one.is_open() && one.health.is_up() ? 0 : 1; }) == 0);
  scrape.add(kDiskBytes, {}, sum([](const Disk& one) { return one.usage().bytes; }));
  scrape.add(kDiskLimit, {}, sum([](const Disk& one) { return one.usage().limit; }));
  scrape.add(kDiskObjects, {}, sum([](const Disk& one) { return one.usage().objects; }));
  scrape.add(kDiskEvictions, {}, sum([](const Disk& one) { return one.usage().evictions; }));
  for (std::size_t error = 0; error < disk::Health::kErrorNames.size(); ++error)
    scrape.add(kDiskErrors, {disk::Health::kErrorNames.at(error)},
               sum([error](const Disk& one) { return one.health.errors(error); }));
}

void add_usage(usage::Book& book, Scrape& scrape) {
  scrape.add(kCacheSaved, {}, book.savings.saved.load());
  for (const auto& [trouble, count] : book.troubles.counts())
    scrape.add(kOriginErrors, {trouble.first, trouble.second}, count.times);
}

void add_pins(pins::Shelf& shelf, Scrape& scrape) {
  const std::vector<pins::PinPtr> all = shelf.all();
  const std::size_t whole =
      std::ranges::count_if(all, [](const pins::PinPtr& pin) { return pin->lacking().empty(); });
  scrape.add(kPins, {"whole"}, whole);
  scrape.add(kPins, {"lacking"}, all.size() - whole);
  const pins::Shelf::Usage usage = shelf.usage(0);
  scrape.add(kPinsBytes, {}, usage.bytes);
  scrape.add(kPinsLimit, {}, usage.limit);
}

void add_cluster(cluster::Membership& membership, Scrape& scrape) {
  const cluster::RosterPtr roster = membership.roster();
  const auto is_down = [](const cluster::MemberPtr& member) { return member->seems_down(); };
  const std::size_t down = roster ? std::ranges::count_if(roster->members, is_down) : 0;
  scrape.add(kClusterMembers, {"up"}, roster ? roster->members.size() - down : 0);
  scrape.add(kClusterMembers, {"down"}, down);
  for (std::size_t index = 0; down > 0 && index < roster->members.size(); ++index) {
    if (is_down(roster->members[index])) scrape.add(kMemberDown, {roster->members[index]->address.text()}, 1);
  }
  scrape.add(kClusterListed, {}, roster && roster->self);
  scrape.add(kClusterBytes, {"sent"}, membership.sent_bytes.load());
  scrape.add(kClusterBytes, {"received"}, membership.received_bytes.load());
  scrape.add(kClusterSetAside, {}, membership.set_aside_bytes.load());
  for (std::size_t source = 0; source < membership.stripes_read.size(); ++source)
    scrape.add(kClusterStripes, {cluster::Membership::kSourceNames.at(source)},
               membership.stripes_read.at(source).load());
  scrape.add(kClusterQuestions, {}, membership.questions.load());
  scrape.add(kClusterFailures, {}, membership.failures.load());
  scrape.add(kClusterStrangers, {}, membership.strangers.load());
}

ConnectionRow row_of(const Connection& connection, bool with_activity) {
  constexpr std::chrono::seconds kJustNow(2);  // Longer than the status page and --watch take to ask again.
  Channel& channel = connection.channel();
  const Channel::Ring ring = channel.ring();
  const bool busy = connection.exchange != nullptr;
  const TimePoint now = connection.loop().now();
  // A ring that has shrunk keeps the room for what it still holds.
  return {connection.id,
          connection.peer,
          connection.transport,
          connection.memory_bytes(),
          std::max(ring.depth, ring.used),
          ring.used,
          connection.requests,
          channel.bytes_in,
          channel.bytes_out,
          now - connection.opened,
          busy,
          busy && with_activity ? std::make_shared<log::Activity>(connection.exchange->activity()) : nullptr,
          connection.requests != 0 && now - connection.last_replied < kJustNow};
}

void add_connections(admin::Census census, Scrape& scrape) {
  for (const Transport transport : sdp::kTransports) {
    const admin::Census::Spread& spread = census.spread(transport);
    scrape.add(kConnections, {name_of(transport)}, spread.count);
    scrape.add(kMemorySpread, {name_of(transport)}, spread.memory);
    if (transport == Transport::Tcp) continue;
    scrape.add(kDepthSpread, {name_of(transport)}, spread.ring_depth);
    scrape.add(kUsedSpread, {name_of(transport)}, spread.ring_used);
  }
  for (const ConnectionRow& row : census.take_heaviest()) {
    const std::string id = std::to_string(row.id);
    const std::string peer = row.peer.text();
    const Scrape::Labels labels{id, peer, name_of(row.transport)};
    scrape.add(kConnectionMemory, labels, row.memory_bytes);
    if (row.transport == Transport::Tcp) continue;
    scrape.add(kRingDepth, labels, row.ring_depth);
    scrape.add(kRingUsed, labels, row.ring_used);
  }
}

}  // namespace proxy
