#include "proxy/config/cache_rule.hpp"

#include "proxy/http/text.hpp"

namespace proxy {

const CacheRule& rule_for(std::span<const CacheRule> rules, const http::Url& url) {
  thread_local std::string as_written;
  if (!rules.empty()) as_written.clear();
  for (const CacheRule& rule : rules) {
    if (rule.domains && !rule.domains->contains(url.host)) continue;
    if (!rule.url_pattern) return rule;
    if (as_written.empty()) http::append(as_written, url.scheme(), url.authority, url.path);
    if (rule.url_pattern->matches(as_written)) return rule;
  }
  static const CacheRule none;
  return none;
}

}  // namespace proxy
