#include "proxy/sites/links.hpp"

#include <re2/re2.h>

#include <boost/algorithm/string/replace.hpp>

#include "proxy/http/text.hpp"

namespace proxy::sites {

const Site* MirrorList::site_for(const http::Url& url) const {
  return url.port == 443 || access::contains(more_ports, url.port) ? site_of(sites, url.host) : nullptr;
}

std::string Links::path_to(Bytes target) const {
  const bool marked = marking == Marking::All || (marking == Marking::OtherHosts && target != authority);
  return http::join(kMirrorPath, target, marked ? kAnonymousMark : "");
}

std::size_t Links::rewrite(Bytes text, bool last, std::string& out) const {
  // A whole URL, perhaps with JSON's escapes; or, in HTML or JSON, what comes before a path from the root.
  static const re2::RE2 link_start(R"re(https:(?://|\\/\\/)([\w.:@%-]{1,260})|(href=["']|"url": ?")/[^/])re",
                                   re2::RE2::Latin1);
  const std::size_t settled = last ? text.size() : text.size() - std::min(text.size(), kHeadBytesMax);
  std::size_t done = 0;
  std::array<re2::StringPiece, 3> groups;
  while (link_start.Match(text, done, text.size(), re2::RE2::UNANCHORED, groups.data(), groups.size())) {
    const auto [whole, written_authority, opening] = groups;
    const auto start = static_cast<std::size_t>(whole.data() - text.data());
    if (start >= settled) break;
    out.append(text.substr(done, start - done));
    done = start + (opening.empty() ? whole.size() : opening.size());
    http::Url url;
    if (!opening.empty()) {
      http::append(out, Bytes(opening), path_to(authority));
    } else if (!url.parse_absolute(http::join("https://", Bytes(written_authority))) &&
               list.site_for(url) != nullptr) {
      http::append(out, "http://", proxy, path_to(url.authority));
    } else {
      out.append(Bytes(whole));
    }
  }
  if (done < settled) out.append(text.substr(done, settled - done));
  return std::max(done, settled);
}

std::string Links::rewrite_reference(Bytes reference) const {
  if (reference.starts_with("//")) return rewrite_reference(http::join("https:", reference));
  if (reference.starts_with('/')) return http::join(path_to(authority), reference);
  if (!reference.starts_with("https://")) return std::string(reference);
  // Only its own host: its query may name others, under a signature.
  const Bytes origin = reference.substr(0, reference.find_first_of("/?#", Bytes("https://").size()));
  std::string out;
  rewrite(origin, true, out);
  return out.append(reference.substr(origin.size()));
}

std::string Links::rewrite_value(Bytes value) const {
  std::string out;
  rewrite(value, true, out);
  boost::replace_all(out, "</", http::join("<", path_to(authority), "/"));
  return out;
}

}  // namespace proxy::sites
