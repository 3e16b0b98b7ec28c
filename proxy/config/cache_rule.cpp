#include "proxy/config/cache_rule.hpp"

#include <re2/re2.h>

#include "proxy/http/text.hpp"

namespace proxy {

std::string CacheRule::set_url_pattern(const std::string& pattern) {
  re2::RE2::Options options(re2::RE2::Latin1);  // A URL is bytes, and need not be UTF-8.
  options.set_log_errors(false);
  url_pattern = std::make_shared<re2::RE2>(pattern, options);
  return url_pattern->error();
}

const CacheRule& rule_for(std::span<const CacheRule> rules, const http::Url& url) {
  thread_local std::string as_written;
  if (!rules.empty()) as_written.clear();
  for (const CacheRule& rule : rules) {
    if (rule.domains && !rule.domains->contains(url.host)) continue;
    if (!rule.url_pattern) return rule;
    if (as_written.empty()) http::append(as_written, url.scheme(), url.authority, url.path);
    if (re2::RE2::PartialMatch(as_written, *rule.url_pattern)) return rule;
  }
  static const CacheRule none;
  return none;
}

}  // namespace proxy
