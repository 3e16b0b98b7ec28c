// What the workers tell the admin port.
#pragma once

#include <vector>

#include "metrics/scrape.hpp"
#include "proxy/admin/connection_row.hpp"

namespace proxy {

namespace cluster {
class Membership;
}

class Worker;
namespace cache {
class Store;
}

using admin::ConnectionRow;

// These two run on the worker's thread.
void add_counters(Worker& worker, metrics::Scrape& scrape);
void add_rows(Worker& worker, std::vector<ConnectionRow>& rows);

void add_cache(cache::Store& store, metrics::Scrape& scrape);
void add_cluster(cluster::Membership& membership, metrics::Scrape& scrape);

// Adds the gauges and histograms over all rows, and a series for each of the `series_max` heaviest.
void add_connections(std::vector<ConnectionRow> rows, std::size_t series_max, metrics::Scrape& scrape);

}  // namespace proxy
