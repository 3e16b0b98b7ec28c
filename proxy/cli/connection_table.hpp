// How `sdproxy connections` shows what the proxy has told it.
#pragma once

#include <map>

#include "proxy/cli/conversation.hpp"

namespace proxy::cli {

struct Listing {
  std::vector<Json> rows;
  std::size_t open = 0;  // 0 if it is not known.
};

// Replaces each request's rate since it began with that since the last listing.
class RateMeter {
 public:
  void update(Listing& listing, TimePoint now);

 private:
  std::map<std::uint64_t, std::uint64_t> bytes_by_id_;
  TimePoint measured_at_;
};

std::string connection_table(const Listing& listing);
// Narrower, for --watch.
std::string request_table(const Listing& listing);
std::string json_array(const Listing& listing);
// A line that counts those not listed; empty if there are none.
std::string left_out(const Listing& listing);

}  // namespace proxy::cli
