#include "proxy/pins/hub_listing.hpp"

#include <re2/re2.h>

#include <nlohmann/json.hpp>

#include "proxy/http/text.hpp"

namespace proxy::pins {

std::optional<HubFile> HubFile::named_by(Bytes path) {
  static const re2::RE2 pattern(R"((?:/(datasets|spaces))?((?:/[\w.-]+){1,2})/resolve/([0-9a-f]{40})/(.+))");
  std::string kind;
  HubFile file;
  if (!re2::RE2::FullMatch(path, pattern, &kind, &file.repository, &file.commit, &file.name))
    return std::nullopt;
  file.repository = http::join("/api/", kind.empty() ? "models" : kind, file.repository);
  file.name = http::percent_decoded(file.name);
  return file;
}

std::string HubFile::listing() const { return http::join(repository, "/tree/", commit); }

std::string HubFile::tokens() const { return http::join(repository, "/xet-read-token/"); }

std::optional<HubFile::Description> HubFile::described_by(Bytes page, Bytes hub_url) const {
  using nlohmann::json;
  // The Hub masks the hashes for one who may not read the file.
  static const re2::RE2 hash("[0-9a-f]{64}");
  try {
    for (const json& entry :
         json::parse(page, [](int depth, json::parse_event_t, json&) { return depth < 16; })) {
      if (entry.at("path") != name) continue;
      const std::string xet_hash = entry.at("xetHash");
      const std::string sha256 = entry.at("lfs").at("oid");
      const json& size = entry.at("lfs").at("size");
      if (!re2::RE2::FullMatch(xet_hash, hash) || !re2::RE2::FullMatch(sha256, hash) ||
          !size.is_number_unsigned())
        break;
      return Description{http::join("HTTP/1.1 200 OK\r\nX-Repo-Commit: ", commit, "\r\nX-Linked-ETag: \"",
                                    sha256, "\"\r\nX-Linked-Size: ", size.get<std::uint64_t>(),
                                    "\r\nX-Xet-Hash: ", xet_hash, "\r\nLink: <", hub_url, tokens(), commit,
                                    ">; rel=\"xet-auth\"\r\nCache-Control: no-store\r\n\r\n"),
                         size, xet_hash};
    }
  } catch (const json::exception&) {
    return std::nullopt;  // It is no listing, or that is no Xet file.
  }
  return std::nullopt;
}

bool is_hub_listing(Bytes path) { return path.starts_with("/api/") && path.find("/tree/") != Bytes::npos; }

std::string without_empty_offers(Bytes text, const std::function<bool(Bytes xet_hash)>& held) {
  static const re2::RE2 offer(R"re((?im)^x-xet-hash: (\w{64})\r\n|"xetHash": ?"(\w{64})")re",
                              re2::RE2::Latin1);
  std::string out;
  for (std::array<re2::StringPiece, 3> groups;
       offer.Match(text, 0, text.size(), re2::RE2::UNANCHORED, groups.data(), groups.size());) {
    const bool is_field = !groups[1].empty();
    const Bytes withdrawn = is_field ? "" : R"("xetHash":null)";
    const auto start = static_cast<std::size_t>(groups[0].data() - text.data());
    http::append(out, text.substr(0, start),
                 held(Bytes(groups[is_field ? 1 : 2])) ? Bytes(groups[0]) : withdrawn);
    text.remove_prefix(start + groups[0].size());
  }
  return out.append(text);
}

}  // namespace proxy::pins
