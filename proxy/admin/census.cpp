#include "proxy/admin/census.hpp"

namespace proxy::admin {

void Census::add(std::span<const ConnectionRow> rows) {
  for (const ConnectionRow& row : rows) {
    Spread& spread = spreads_[index_of(row.transport)];
    ++spread.count;
    spread.memory.observe(static_cast<double>(row.memory_bytes));
    spread.ring_depth.observe(row.ring_depth);
    spread.ring_used.observe(row.ring_used);
  }
  heaviest_.insert(heaviest_.end(), rows.begin(), rows.end());
  if (heaviest_.size() / 2 > rows_max_) keep_heaviest(heaviest_, rows_max_, order_);
}

std::vector<ConnectionRow> Census::take_heaviest() {
  keep_heaviest(heaviest_, rows_max_, order_);
  return std::move(heaviest_);
}

}  // namespace proxy::admin
