// Every metric, declared once. A test checks docs/metrics.md against what this table produces.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace metrics {

enum class Type : std::uint8_t { Counter, Gauge, Histogram };

struct Metric {
  std::string_view name;
  Type type;
  std::array<std::string_view, 3> labels;
  std::string_view help;
};

// clang-format off
inline constexpr Metric
    kBuildInfo{"sdproxy_build_info", Type::Gauge, {"version"}, "Always 1."},
    kListening{"sdproxy_listening", Type::Gauge, {"transport"}, "1 if the proxy answers on this transport."},
    kConnections{"sdproxy_connections", Type::Gauge, {"transport"}, "Client connections open now."},
    kConnectionsMax{"sdproxy_connections_limit", Type::Gauge, {}, "The setting server.connections_max."},
    kPredecessorConnections{"sdproxy_predecessor_connections", Type::Gauge, {}, "Connections that the processes which this one has taken over from are still finishing."},
    kAccepted{"sdproxy_connections_accepted_total", Type::Counter, {"transport"}, "Client connections accepted."},
    kRefused{"sdproxy_connections_refused_total", Type::Counter, {"transport", "reason"}, "Client connections refused."},
    kRequests{"sdproxy_requests_total", Type::Counter, {"transport", "code"}, "Requests, by the status sent; 0 if none was."},
    kFailures{"sdproxy_request_failures_total", Type::Counter, {"code", "cause", "upstream"}, "Error pages of our own, by the error type in their Proxy-Status."},
    kDenials{"sdproxy_denials_total", Type::Counter, {"rule"}, "Requests that each access rule has denied."},
    kRequestDuration{"sdproxy_request_duration_seconds", Type::Histogram, {"transport"}, "From a request's first byte to its reply's last; for a tunnel, until it opens."},
    kSentBytes{"sdproxy_sent_bytes_total", Type::Counter, {"transport"}, "Bytes sent to clients."},
    kDelivered{"sdproxy_delivered_bytes_total", Type::Counter, {"source"}, "Body and tunnel bytes sent to clients, by where they came from."},
    kReceivedBytes{"sdproxy_received_bytes_total", Type::Counter, {"transport"}, "Bytes received from clients."},
    kConnectionMemory{"sdproxy_connection_memory_bytes", Type::Gauge, {"id", "peer", "transport"}, "What one of the heaviest connections holds: state, buffers, its share of a link."},
    kRingDepth{"sdproxy_connection_ring_depth", Type::Gauge, {"id", "peer", "transport"}, "Messages that this connection may have granted or unread."},
    kRingUsed{"sdproxy_connection_ring_used", Type::Gauge, {"id", "peer", "transport"}, "Buffers' worth of bytes that this connection holds unread."},
    kMemorySpread{"sdproxy_connections_by_memory_bytes", Type::Histogram, {"transport"}, "Memory of every open connection; a snapshot, so take no rate."},
    kDepthSpread{"sdproxy_connections_by_ring_depth", Type::Histogram, {"transport"}, "Ring depth of every open SDP connection; a snapshot."},
    kUsedSpread{"sdproxy_connections_by_ring_used", Type::Histogram, {"transport"}, "Ring use of every open SDP connection; a snapshot."},
    kBudget{"sdproxy_budget_limit_bytes", Type::Gauge, {}, "The setting sdp.memory_bytes_max."},
    kBudgetReserved{"sdproxy_budget_reserved_bytes", Type::Gauge, {}, "The part of the budget promised to connections."},
    kLinks{"sdproxy_sdp_links", Type::Gauge, {"transport"}, "Queue pairs or shared-memory links."},
    kPool{"sdproxy_sdp_memory_bytes", Type::Gauge, {"state"}, "The buffer pool: posted to a device, held for data that waits, or free."},
    kLowWater{"sdproxy_sdp_shared_ring_low_water", Type::Gauge, {}, "Fewest buffers ever posted on any shared receive queue now open."},
    kCreditStalls{"sdproxy_sdp_credit_stalls_total", Type::Counter, {}, "Times that we had bytes for a client and no credit."},
    kRingResizes{"sdproxy_sdp_ring_resizes_total", Type::Counter, {"direction"}, "Times that a ring grew or shrank."},
    kProtocolErrors{"sdproxy_sdp_protocol_errors_total", Type::Counter, {}, "Malformed messages, credit overruns and damaged rings."},
    kLinkFailures{"sdproxy_sdp_link_failures_total", Type::Counter, {}, "Links that failed with connections on them."},
    kRegistrationFailures{"sdproxy_sdp_registration_failures_total", Type::Counter, {}, "Slabs that could not be pinned."},
    kOperations{"sdproxy_sdp_operations_total", Type::Counter, {"kind"}, "Verbs work requests, doorbells and completions, and local wake-ups."},
    kCopiedOut{"sdproxy_sdp_copied_out_bytes_total", Type::Counter, {}, "Received bytes copied aside because they were not read at once."},
    kCopiedIn{"sdproxy_sdp_copied_in_bytes_total", Type::Counter, {}, "Bytes copied into send buffers; those read there straight from an origin are not."},
    kBypassed{"sdproxy_sdp_bypassed_bytes_total", Type::Counter, {}, "Bytes that clients on this host read from a socket or file that we passed them."},
    kZeroCopy{"sdproxy_sdp_zero_copy_bytes_total", Type::Counter, {"direction"}, "Bytes sent or received by RDMA read."},
    kAdvertsDeclined{"sdproxy_sdp_adverts_declined_total", Type::Counter, {}, "Our zero-copy offers that a client handed back, whole or in part."},
    kCacheRequests{"sdproxy_cache_requests_total", Type::Counter, {"result"}, "Requests, by what the cache did."},
    kCacheMemory{"sdproxy_cache_memory_bytes", Type::Gauge, {}, "Memory charged to the cache."},
    kCacheUrls{"sdproxy_cache_urls", Type::Gauge, {}, "URLs that the cache has in memory."},
    kCacheWaiters{"sdproxy_cache_waiters", Type::Gauge, {}, "Requests waiting for the head of another request's fetch."},
    kCacheEvictions{"sdproxy_cache_evictions_total", Type::Counter, {}, "URLs evicted from memory to make room."},
    kCacheServed{"sdproxy_cache_served_bytes_total", Type::Counter, {"tier"}, "Body bytes sent from the memory or disk tier."},
    kCacheSaved{"sdproxy_cache_saved_bytes_total", Type::Counter, {}, "Bytes delivered beyond all that origins sent. Sum it over the members."},
    kCacheResumed{"sdproxy_cache_fills_resumed_total", Type::Counter, {}, "Times that the origin was asked again after a cut, a stall or an error."},
    kDigestChecks{"sdproxy_cache_digest_checks_total", Type::Counter, {"result"}, "Objects hashed here, that matched or mismatched the SHA-256 in their URL."},
    kDiskUp{"sdproxy_cache_disk_up", Type::Gauge, {}, "0 from a failure of the disk until a write succeeds. Absent without a disk."},
    kDiskBytes{"sdproxy_cache_disk_bytes", Type::Gauge, {}, "Space that the disk tier takes."},
    kDiskLimit{"sdproxy_cache_disk_limit_bytes", Type::Gauge, {}, "cache.disk_bytes_max, or what stands in for it."},
    kDiskObjects{"sdproxy_cache_disk_objects", Type::Gauge, {}, "Objects on the disk, whole or in part."},
    kDiskEvictions{"sdproxy_cache_disk_evictions_total", Type::Counter, {}, "Objects evicted from the disk to make room."},
    kDiskErrors{"sdproxy_cache_disk_errors_total", Type::Counter, {"kind"}, "Failed writes and reads, damaged data, and failures of the index."},
    kPins{"sdproxy_pins", Type::Gauge, {"state"}, "Pins that are whole here, or lacking files. Like the next two, absent without a disk."},
    kPinsBytes{"sdproxy_pins_bytes", Type::Gauge, {}, "Space that pins take."},
    kPinsLimit{"sdproxy_pins_limit_bytes", Type::Gauge, {}, "pins.bytes_max, or what stands in for it."},
    kClusterMembers{"sdproxy_cluster_members", Type::Gauge, {"state"}, "Members that are up, or passed over as down. Like the rest of these, absent without a cluster."},
    kMemberDown{"sdproxy_cluster_member_down", Type::Gauge, {"member"}, "1, and only for a member that is down."},
    kClusterListed{"sdproxy_cluster_listed", Type::Gauge, {}, "1 if this proxy finds itself among the members."},
    kClusterBytes{"sdproxy_cluster_bytes_total", Type::Counter, {"direction"}, "Bytes of stripes and objects sent to other members, or received from them."},
    kClusterSetAside{"sdproxy_cluster_set_aside_bytes_total", Type::Counter, {}, "Bytes of unencrypted stripes that were copied aside until they could be checked."},
    kClusterStripes{"sdproxy_cluster_stripes_total", Type::Counter, {"source"}, "Stripes read from their owner or a relay, from a member next in rank, or from the origin as a last resort."},
    kClusterQuestions{"sdproxy_cluster_questions_total", Type::Counter, {}, "Questions and news sent to members."},
    kClusterFailures{"sdproxy_cluster_failures_total", Type::Counter, {}, "Calls to a member that failed."},
    kClusterStrangers{"sdproxy_cluster_strangers_total", Type::Counter, {}, "Callers that said they were members and did not prove it."},
    kUpstreamReceived{"sdproxy_upstream_received_bytes_total", Type::Counter, {}, "Body and tunnel bytes that origins and parents sent."},
    kOriginErrors{"sdproxy_origin_errors_total", Type::Counter, {"host", "cause"}, "What went wrong with which origin; only the 64 latest pairs."},
    kUpstreamConnects{"sdproxy_upstream_connections_total", Type::Counter, {"result"}, "Upstream connections opened, reused or failed."},
    kHandshakes{"sdproxy_tls_handshakes_total", Type::Counter, {"side", "result"}, "TLS handshakes with an origin or a client: full, resumed or failed."},
    kHttpsRequests{"sdproxy_https_requests_total", Type::Counter, {"door"}, "Requests for https:// URLs: by the URL, the mirror or an intercepted CONNECT."},
    kCaExpiry{"sdproxy_ca_expiry_timestamp_seconds", Type::Gauge, {}, "When interception stops, unless the CA is renewed. Absent without a CA."},
    kUpstreamIdle{"sdproxy_upstream_idle_connections", Type::Gauge, {}, "Upstream connections in the pool."},
    kUpstreamRetries{"sdproxy_upstream_retries_total", Type::Counter, {}, "Requests sent again after a dead connection or parent."},
    kParentUp{"sdproxy_parent_up", Type::Gauge, {"parent"}, "0 from a failure of a parent until it answers."},
    kDnsQueries{"sdproxy_dns_queries_total", Type::Counter, {}, "Names that were not in the DNS cache."},
    kLogDropped{"sdproxy_access_log_dropped_lines_total", Type::Counter, {}, "Access log lines lost to a full disk or a stuck pipe."},
    kReloads{"sdproxy_config_reloads_total", Type::Counter, {"result"}, "Reloads that were applied or rejected."},
    kProcessCpu{"process_cpu_seconds_total", Type::Counter, {}, "User and system CPU time."},
    kProcessResident{"process_resident_memory_bytes", Type::Gauge, {}, "Resident memory."},
    kProcessVirtual{"process_virtual_memory_bytes", Type::Gauge, {}, "Virtual memory."},
    kProcessOpenFds{"process_open_fds", Type::Gauge, {}, "Open descriptors."},
    kProcessMaxFds{"process_max_fds", Type::Gauge, {}, "The limit on descriptors."},
    kProcessStart{"process_start_time_seconds", Type::Gauge, {}, "Start time, since the epoch."};
// clang-format on

}  // namespace metrics
