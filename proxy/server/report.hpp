// What the workers tell the admin port.
#pragma once

#include <vector>

#include "metrics/scrape.hpp"
#include "proxy/admin/census.hpp"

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
// Adds a row for each of the next connections that the worker has as `unvisited`: few enough to delay no
// request.
void visit_some(Worker& worker, std::vector<ConnectionRow>& rows);

void add_cache(cache::Store& store, metrics::Scrape& scrape);
void add_cluster(cluster::Membership& membership, metrics::Scrape& scrape);

// Adds the gauges and histograms over all connections, and a series for each of the heaviest.
void add_connections(admin::Census census, metrics::Scrape& scrape);

}  // namespace proxy
