#include "proxy/access/domain_set.hpp"

#include "proxy/http/text.hpp"

namespace proxy::access {

bool DomainSet::add(Bytes pattern) {
  if (pattern.starts_with("*.")) pattern.remove_prefix(1);
  const bool tree = pattern.starts_with('.');
  if (tree) pattern.remove_prefix(1);
  if (pattern.ends_with('.')) pattern.remove_suffix(1);
  if (!http::is_host_name(pattern)) return false;
  (tree ? trees_ : exact_).insert(http::lowered(pattern));
  return true;
}

bool DomainSet::contains(Bytes host) const {
  if (!exact_.empty() && exact_.contains(host)) return true;
  for (; !trees_.empty() && !host.empty(); http::take_until(host, '.')) {
    if (trees_.contains(host)) return true;
  }
  return false;
}

}  // namespace proxy::access
