// One scrape's samples, and their Prometheus text. Samples with the same labels add up, so each
// worker's counters are simply added in turn.
#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <string>

#include "metrics/histogram.hpp"
#include "metrics/table.hpp"

namespace metrics {

class Scrape {
 public:
  using Labels = std::initializer_list<std::string_view>;

  Scrape();
  ~Scrape();
  Scrape(const Scrape&) = delete;
  Scrape& operator=(const Scrape&) = delete;

  template <class Number>
  void add(const Metric& metric, Labels labels, Number value) {
    add_value(metric, labels, static_cast<double>(value));
  }

  template <const auto& Bounds>
  void add(const Metric& metric, Labels labels, const Histogram<Bounds>& histogram) {
    add_buckets(metric, labels, Bounds, histogram.counts, histogram.sum);
  }

  // For a gauge without labels that is a minimum, not a sum.
  void keep_lowest(const Metric& metric, double value);
  void add_process();
  [[nodiscard]] std::string text() const;

 private:
  void add_value(const Metric& metric, Labels labels, double value);
  void add_buckets(const Metric& metric, Labels labels, std::span<const double> bounds,
                   std::span<const std::uint64_t> counts, double sum);

  class Families;
  std::unique_ptr<Families> families_;
};

}  // namespace metrics
