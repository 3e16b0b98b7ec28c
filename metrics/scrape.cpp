#include "metrics/scrape.hpp"

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <limits>
#include <map>

namespace metrics {

class Scrape::Families final : public prometheus::Collectable {
 public:
  prometheus::ClientMetric& sample(const Metric& metric, Labels labels) {
    Family& family = families_.try_emplace(metric.name, Family{&metric}).first->second;
    return family.samples[{labels.begin(), labels.end()}];
  }

  [[nodiscard]] bool has(const Metric& metric) const { return families_.contains(metric.name); }

  [[nodiscard]] std::vector<prometheus::MetricFamily> Collect() const override {
    using prometheus::MetricType;
    constexpr std::array kTypes{MetricType::Counter, MetricType::Gauge, MetricType::Histogram};
    std::vector<prometheus::MetricFamily> collected;
    for (const auto& [name, family] : families_) {
      const Metric& metric = *family.metric;
      collected.push_back(
          {std::string(name), std::string(metric.help), kTypes[static_cast<std::size_t>(metric.type)], {}});
      for (const auto& [values, sample] : family.samples) {
        auto& labels = collected.back().metric.emplace_back(sample).label;
        for (const std::string& value : values)
          labels.push_back({std::string(metric.labels.at(labels.size())), value});
      }
    }
    return collected;
  }

 private:
  struct Family {
    const Metric* metric;
    std::map<std::vector<std::string>, prometheus::ClientMetric> samples;
  };
  std::map<std::string_view, Family> families_;
};

Scrape::Scrape() : families_(std::make_unique<Families>()) {}
Scrape::~Scrape() = default;

void Scrape::add_value(const Metric& metric, Labels labels, double value) {
  auto& sample = families_->sample(metric, labels);
  (metric.type == Type::Counter ? sample.counter.value : sample.gauge.value) += value;
}

void Scrape::keep_lowest(const Metric& metric, double value) {
  const bool first = !families_->has(metric);
  double& lowest = families_->sample(metric, {}).gauge.value;
  lowest = first ? value : std::min(lowest, value);
}

void Scrape::add_buckets(const Metric& metric, Labels labels, std::span<const double> bounds,
                         std::span<const std::uint64_t> counts, double sum) {
  auto& histogram = families_->sample(metric, labels).histogram;
  histogram.bucket.resize(counts.size());
  std::uint64_t cumulative = 0;
  for (std::size_t index = 0; index < counts.size(); ++index) {
    cumulative += counts[index];
    histogram.bucket[index].cumulative_count += cumulative;
    histogram.bucket[index].upper_bound =
        index < bounds.size() ? bounds[index] : std::numeric_limits<double>::infinity();
  }
  histogram.sample_count += cumulative;
  histogram.sample_sum += sum;
}

std::string Scrape::text() const { return prometheus::TextSerializer().Serialize(families_->Collect()); }

}  // namespace metrics
