#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "proxy/common.hpp"

namespace proxy::access {

// "example.org" is that name alone; ".example.org" and "*.example.org" are it and all below it.
// A lookup costs one hash for each label, whatever the size of the set.
class DomainSet {
 public:
  // False if `pattern` is not a domain. Letter case and a final dot do not matter.
  bool add(Bytes pattern);
  // `host` is in lower case.
  [[nodiscard]] bool contains(Bytes host) const;
  [[nodiscard]] std::size_t size() const { return exact_.size() + trees_.size(); }

 private:
  using Set = boost::unordered_flat_set<std::string, TextHash, std::equal_to<>>;
  Set exact_;
  Set trees_;
};

}  // namespace proxy::access
