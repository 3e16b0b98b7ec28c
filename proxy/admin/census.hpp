// What is kept of a walk over all connections: their spread, and the heaviest few.
#pragma once

#include <array>
#include <span>

#include "metrics/histogram.hpp"
#include "proxy/admin/connection_row.hpp"

namespace proxy::admin {

class Census {
 public:
  struct Spread {
    std::size_t count = 0;
    metrics::Histogram<metrics::kBytesBounds> memory;
    metrics::Histogram<metrics::kRingBounds> ring_depth;
    metrics::Histogram<metrics::kRingBounds> ring_used;
  };

  explicit Census(std::size_t rows_max, Order order = Order::Memory) : rows_max_(rows_max), order_(order) {}

  void add(std::span<const ConnectionRow> rows);
  [[nodiscard]] const Spread& spread(Transport transport) const { return spreads_[index_of(transport)]; }
  // Heaviest first.
  std::vector<ConnectionRow> take_heaviest();

 private:
  std::size_t rows_max_;
  Order order_;
  std::array<Spread, sdp::kTransports.size()> spreads_;
  std::vector<ConnectionRow> heaviest_;
};

}  // namespace proxy::admin
