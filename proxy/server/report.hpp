// What the workers tell the admin port.
#pragma once

#include <vector>

#include "metrics/scrape.hpp"
#include "proxy/common.hpp"

namespace proxy {

class Worker;

struct ConnectionRow {
  std::uint64_t id = 0;
  Address peer;
  Transport transport = Transport::Tcp;
  std::size_t memory_bytes = 0;
  std::uint32_t ring_depth = 0;
  std::uint32_t ring_used = 0;
  std::uint64_t requests = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t bytes_sent = 0;
  Duration age{};
  bool busy = false;
};

// These two run on the worker's thread.
void add_counters(Worker& worker, metrics::Scrape& scrape);
void add_rows(Worker& worker, std::vector<ConnectionRow>& rows);

// Adds the gauges and histograms over all rows, and a series for each of the `series_max` heaviest.
void add_connections(std::vector<ConnectionRow> rows, std::size_t series_max, metrics::Scrape& scrape);
// Leaves the `count` heaviest, heaviest first.
void keep_heaviest(std::vector<ConnectionRow>& rows, std::size_t count);

}  // namespace proxy
