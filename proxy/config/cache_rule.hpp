#pragma once

#include <span>

#include "proxy/access/domain_set.hpp"
#include "proxy/access/patterns.hpp"
#include "proxy/http/url.hpp"

namespace proxy {

// One of [[cache.rules]]. All conditions that are set must hold.
struct CacheRule {
  std::optional<access::DomainSet> domains;
  std::optional<access::Patterns> url_pattern;
  bool store = true;
  std::optional<std::int64_t> lifetime_seconds;
};

// The first that matches, or else one that changes nothing.
const CacheRule& rule_for(std::span<const CacheRule> rules, const http::Url& url);

}  // namespace proxy
