#include "proxy/log/record.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "proxy/http/text.hpp"

namespace proxy::log {
namespace {

constexpr std::size_t kFieldBytesMax = 8192;

std::string word(Bytes text) {
  std::string out;
  http::append_printable(out, text.empty() ? "-" : text.substr(0, kFieldBytesMax), false);
  return out;
}

std::string url_of(const Record& record, bool with_query) {
  if (record.authority.empty()) return "error:invalid-request";
  if (record.method == "CONNECT") return word(record.authority);
  const auto query = with_query ? Bytes::npos : record.path.find('?');
  return word(http::join(record.scheme, record.authority,
                         query == Bytes::npos ? record.path : record.path.substr(0, query + 1)));
}

Bytes squid_result(const Record& record) {
  // In the order of CacheResult.
  constexpr std::array<Bytes, kCacheResultNames.size()> kCodes{"TCP_MISS",
                                                               "TCP_MISS",
                                                               "TCP_MEM_HIT",
                                                               "TCP_CF_HIT",
                                                               "TCP_REFRESH_UNMODIFIED",
                                                               "TCP_REFRESH_MODIFIED",
                                                               "TCP_STALE_HIT",
                                                               "TCP_REFRESH_UNMODIFIED",
                                                               "TCP_OFFLINE_HIT",
                                                               "TCP_HIT"};
  if (record.denied) return "TCP_DENIED";
  if (record.authority.empty()) return "NONE";
  return record.method == "CONNECT" ? "TCP_TUNNEL" : kCodes[static_cast<std::size_t>(record.cache)];
}

}  // namespace

void append_line(std::string& out, const Record& record, const Config::Log& config) {
  const auto elapsed_ms = std::chrono::duration_cast<Milliseconds>(record.elapsed).count();
  const std::string url = url_of(record, config.query_strings);
  const std::string upstream = record.upstream ? record.upstream->ip_text() : "-";
  const Bytes type = http::trim(record.content_type.substr(0, record.content_type.find(';')));
  if (config.format == LogFormat::Json) {
    out += nlohmann::ordered_json{{"time", static_cast<double>(record.end_ms) / 1000},
                                  {"duration_ms", elapsed_ms},
                                  {"client", record.client.ip_text()},
                                  {"transport", name_of(record.transport)},
                                  {"user", word(record.user)},
                                  {"method", word(record.method)},
                                  {"url", url},
                                  {"status", record.status},
                                  {"bytes_sent", record.bytes_sent},
                                  {"bytes_received", record.bytes_received},
                                  {"cache", kCacheResultNames[static_cast<std::size_t>(record.cache)]},
                                  {"protected_by", word(record.protected_by)},
                                  {"denied", record.denied},
                                  {"aborted", record.aborted},
                                  {"upstream", upstream},
                                  {"via_parent", record.via_parent},
                                  {"content_type", word(type)}}
               .dump() +
           '\n';
    return;
  }
  const Bytes direct = record.cache == CacheResult::FromMember ? "SIBLING_HIT"
                       : record.upstream                       ? "HIER_DIRECT"
                                                               : "HIER_NONE";
  fmt::format_to(std::back_inserter(out), "{}.{:03} {:6} {} {}{}/{:03} {} {} {} {} {}/{} {}\n",
                 record.end_ms / 1000, record.end_ms % 1000, elapsed_ms, record.client.ip_text(),
                 squid_result(record), record.aborted ? "_ABORTED" : "", record.status, record.bytes_sent,
                 word(record.method), url, word(record.user),
                 record.via_parent && record.upstream ? "CARP" : direct, upstream, word(type));
}

}  // namespace proxy::log
