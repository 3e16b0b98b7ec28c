#include "proxy/upstream/parents.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <boost/crc.hpp>
#include <random>

namespace proxy::upstream {
namespace {

// CRC-32 is the same on every host and in every build, which std::hash need not be.
std::uint32_t checksum(Bytes text) {
  boost::crc_32_type crc;
  crc.process_bytes(text.data(), text.size());
  return crc.checksum();
}

}  // namespace

void rank_parents(std::vector<const Parent*>& parents, Bytes url, TimePoint now) {
  if (parents.size() < 2) return;
  const std::uint32_t url_sum = checksum(url);
  boost::container::small_vector<std::tuple<bool, std::uint32_t, const Parent*>, 8> ranked;
  for (const Parent* parent : parents) {
    // A CRC is linear, so the two are mixed by a step that is not.
    std::minstd_rand mixer(url_sum ^ checksum(parent->name));
    mixer.discard(2);
    ranked.emplace_back(now < parent->down_until.load(std::memory_order_relaxed), mixer(), parent);
  }
  std::ranges::sort(ranked);
  std::ranges::transform(ranked, parents.begin(),
                         [](const auto& entry) { return std::get<const Parent*>(entry); });
}

}  // namespace proxy::upstream
