// What the workers tell the admin port.
#pragma once

#include <vector>

#include "metrics/scrape.hpp"
#include "proxy/admin/census.hpp"

namespace proxy {

namespace pins {
class Shelf;
}
namespace usage {
class Book;
}

namespace cluster {
class Membership;
}

class Connection;
class Worker;
namespace store {
class Store;
}

using admin::ConnectionRow;

// These two run on the worker's thread.
void add_counters(Worker& worker, metrics::Scrape& scrape);
ConnectionRow row_of(const Connection& connection, bool with_activity);

void add_cache(store::Store& store, metrics::Scrape& scrape);
void add_usage(usage::Book& book, metrics::Scrape& scrape);
void add_pins(pins::Shelf& shelf, metrics::Scrape& scrape);
void add_cluster(cluster::Membership& membership, metrics::Scrape& scrape);

// Adds the gauges and histograms over all connections, and a series for each of the heaviest.
void add_connections(admin::Census census, metrics::Scrape& scrape);

}  // namespace proxy
