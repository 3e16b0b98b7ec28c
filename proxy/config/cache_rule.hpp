#pragma once

#include <memory>
#include <span>

#include "proxy/access/domain_set.hpp"
#include "proxy/http/url.hpp"

namespace re2 {
class RE2;
}

namespace proxy {

// One of [[cache.rules]]. All conditions that are set must hold.
struct CacheRule {
  // Returns what is wrong with the pattern; empty if nothing is.
  std::string set_url_pattern(const std::string& pattern);

  std::optional<access::DomainSet> domains;
  std::shared_ptr<const re2::RE2> url_pattern;
  bool store = true;
  std::optional<std::int64_t> lifetime_seconds;
};

// The first that matches, or else one that changes nothing.
const CacheRule& rule_for(std::span<const CacheRule> rules, const http::Url& url);

}  // namespace proxy
