#include <nlohmann/json.hpp>

#include "proxy/admin/admin.hpp"
#include "proxy/http/request.hpp"

namespace proxy::admin {
namespace {

constexpr Bytes kStatusPage =
#include "status_page.inc"
    ;

struct Reply {
  int status;
  std::string body;
  Bytes type = "text/plain; charset=utf-8";
};

Reply list_connections(Bytes query, Subject& server) {
  const auto limit =
      query.starts_with("limit=") ? sdp::parse_decimal(query.substr(6), SIZE_MAX) : std::nullopt;
  if (!query.empty() && !limit) return {400, "the only parameter is limit=NUMBER\n"};
  const auto rows = server.connections(limit.value_or(SIZE_MAX));
  std::string body = "[";
  for (const ConnectionRow& row : rows) {
    // A row at a time, because one document of 50,000 would take more memory than the connections do.
    body += &row == rows.data() ? "\n" : ",\n";
    body += nlohmann::ordered_json{{"id", row.id},
                                   {"peer", row.peer.text()},
                                   {"transport", name_of(row.transport)},
                                   {"state", row.busy ? "busy" : "idle"},
                                   {"memory_bytes", row.memory_bytes},
                                   {"ring_depth", row.ring_depth},
                                   {"ring_used", row.ring_used},
                                   {"requests", row.requests},
                                   {"bytes_received", row.bytes_received},
                                   {"bytes_sent", row.bytes_sent},
                                   {"age_seconds",
                                    std::chrono::duration_cast<std::chrono::seconds>(row.age).count()}}
                .dump();
  }
  return {200, body + "\n]\n", "application/json"};
}

Reply route(http::Request& request, Subject& server) {
  if (!request.complete()) return {431, "the request head is larger than 16 KiB\n"};
  if (const auto failure = request.parse()) return {failure->status, failure->cause + "\n"};
  if (!request.is_get() && !request.is_head()) return {405, "only GET and HEAD\n"};
  Bytes query = request.target;
  const Bytes path = http::take_until(query, '?');
  if (path == "/metrics") return {200, server.metrics_text(), "text/plain; version=0.0.4; charset=utf-8"};
  if (path == "/connections") return list_connections(query, server);
  if (path == "/healthz") return {200, "ok\n"};
  if (path == "/readyz") return server.ready() ? Reply{200, "ready\n"} : Reply{503, "draining\n"};
  if (path == "/") return {200, std::string(kStatusPage), "text/html; charset=utf-8"};
  return {404, "try /, /metrics, /connections, /healthz or /readyz\n"};
}

}  // namespace

std::string respond(Bytes head, Subject& server) {
  http::Request request;
  request.gather(head);
  const Reply reply = route(request, server);
  return http::join(
      "HTTP/1.1 ", reply.status, " ", http::reason_of(reply.status), "\r\nContent-Type: ", reply.type,
      "\r\nContent-Length: ", reply.body.size(), reply.status == 405 ? "\r\nAllow: GET, HEAD" : "",
      "\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n",
      request.is_head() ? Bytes{} : Bytes(reply.body));
}

}  // namespace proxy::admin
