#include "proxy/admin/connection_row.hpp"

#include <algorithm>
#include <tuple>

namespace proxy::admin {

void keep_heaviest(std::vector<ConnectionRow>& rows, std::size_t count) {
  count = std::min(count, rows.size());
  // Ties go to the oldest, so that idle connections do not take turns at having a series.
  std::ranges::partial_sort(rows, rows.begin() + static_cast<std::ptrdiff_t>(count),
                            [](const auto& left, const auto& right) {
                              return std::tie(left.memory_bytes, left.ring_depth, right.id) >
                                     std::tie(right.memory_bytes, right.ring_depth, left.id);
                            });
  rows.resize(count);
}

}  // namespace proxy::admin
