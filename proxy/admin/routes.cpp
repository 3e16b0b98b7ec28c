#include <unistd.h>

#include <climits>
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

Reply describe_host() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  std::string host;
  http::append_printable(host, name.data(), false);
  return {200, nlohmann::json{{"host", host}}.dump() + "\n", "application/json"};
}

Reply list_connections(Bytes query, Subject& server) {
  std::optional<std::uint64_t> limit = SIZE_MAX;
  std::optional<Order> order = Order::Memory;
  while (!query.empty() && limit && order) {
    Bytes value = http::take_until(query, '&');
    if (const Bytes name = http::take_until(value, '='); name == "sort") {
      order = parse_order(value);
    } else {
      limit = name == "limit" ? sdp::parse_decimal(value, SIZE_MAX) : std::nullopt;
    }
  }
  if (!limit || !order)
    return {400, "the parameters are limit=NUMBER and sort=memory|rate|sent|requests|age\n"};
  const auto rows = server.connections(*limit, *order);
  std::string body = "[";
  for (const ConnectionRow& row : rows) {
    // A row at a time, because one document of 50,000 would take more memory than the connections do.
    body += &row == rows.data() ? "\n" : ",\n";
    body += to_json(row, server.shows_requests()).dump();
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
  if (path == "/host") return describe_host();
  if (path == "/status")
    return {200, server.status().dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n",
            "application/json"};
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
