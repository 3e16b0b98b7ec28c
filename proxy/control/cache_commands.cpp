#include "proxy/control/cache_commands.hpp"

#include <boost/algorithm/hex.hpp>

#include "proxy/control/cluster_commands.hpp"
#include "proxy/control/on_worker.hpp"
#include "proxy/control/warm.hpp"
#include "proxy/doors/doors.hpp"
#include "proxy/sites/key.hpp"
#include "proxy/store/body_file.hpp"
#include "proxy/store/disk_tier.hpp"
#include "proxy/upkeep/discard.hpp"

namespace proxy::control {
namespace {

// Requests are answered between steps of this many objects.
constexpr std::size_t kObjectsEachStep = 512;

void parse_url(const std::string& text, http::Url& url) {
  if (const auto failure = url.parse_absolute(text))
    throw std::runtime_error(http::excerpt(text) + ": " + failure->cause);
}

std::string key_of(const std::string& text) {
  http::Url url;
  parse_url(text, url);
  return url.key;
}

std::vector<std::string> prefixes_of_host(const std::string& host) {
  std::string prefix = key_of("http://" + host);
  const bool has_port = host.find(':', host.starts_with('[') ? host.find(']') : 0) != std::string::npos;
  if (host.find_first_of("/?#") != std::string::npos)
    throw std::runtime_error(http::excerpt(host) + " is not a host");
  if (!has_port) prefix.resize(prefix.rfind(':') + 1);
  return {prefix, "https" + prefix.substr(prefix.find(':'))};
}

std::vector<std::string> keys_of(const std::string& text, Services& worker) {
  http::Url url;
  parse_url(text, url);
  return sites::keys_of(sites::site_of(config_of(worker)->sites, url.host), url);
}

// As people write it, and safe for a terminal.
std::string url_of(const std::string& key) {
  http::Url parsed;
  const std::string url =
      parsed.parse_absolute(key) ? key : http::join(parsed.scheme(), parsed.authority, parsed.path);
  std::string printable;
  http::append_printable(printable, url, false);
  return printable;
}

// One that has failed does not keep the work from the others. Returns its fault, or null.
std::exception_ptr on_each_disk(store::Store& store, const std::function<void(store::DiskTier&)>& work) {
  std::exception_ptr failure;
  for (const auto& tier : store.disks()) {
    try {
      work(*tier);
    } catch (const disk::Fault&) {
      failure = std::current_exception();
    }
  }
  return failure;
}

Json list(const Json& request, store::Store& store, const LineSocket& client) {
  const std::string prefix = request.contains("prefix") ? key_of(request.at("prefix")) : "";
  const std::size_t most = request.at("limit");
  const std::string sort = request.at("sort");
  const auto order = sort == "size"   ? disk::SortBy::Size
                     : sort == "hits" ? disk::SortBy::Hits
                                      : disk::SortBy::Key;
  std::vector<disk::Summary> objects;
  const auto failure = on_each_disk(store, [&](store::DiskTier& tier) {
    tier.disk.await_index([&](disk::Catalog& catalog) {
      tier.record_hits(catalog);
      std::ranges::move(catalog.list(prefix, order, most), std::back_inserter(objects));
    });
  });
  if (failure && objects.empty()) std::rethrow_exception(failure);
  for (auto& listed : store.list_memory_only(prefix))
    objects.push_back(
        {0, std::move(listed.key), listed.length, listed.held_bytes, listed.hits, false, listed.has_head});
  const auto weight = [order](const disk::Summary& object) -> std::uint64_t {
    if (order == disk::SortBy::Key) return 0;
    return order == disk::SortBy::Size ? object.held_bytes : object.hits;
  };
  std::ranges::sort(objects, [&weight](const disk::Summary& left, const disk::Summary& right) {
    return weight(left) != weight(right) ? weight(left) > weight(right) : left.key < right.key;
  });
  objects.resize(std::min(objects.size(), most));
  for (const disk::Summary& object : objects) {
    client.send({{"url", url_of(object.key)},
                 {"bytes", object.held_bytes},
                 {"length", object.length ? Json(*object.length) : Json()},
                 {"hits", object.hits},
                 {"protected", object.key.ends_with(sites::kProtectedMark)},
                 {"stripes", !object.has_head},
                 {"tier", object.id != 0 ? "disk" : "memory"}});
  }
  return Json::object();
}

// Returns once that would outlast a power cut.
std::size_t purge_from_disk(disk::Disk& disk, const std::string& key, bool is_prefix) {
  std::size_t total = 0;
  for (bool more = true; more;) {
    disk.await_index([&](disk::Catalog& catalog) {
      const auto ids = is_prefix ? catalog.with_prefix(key, kObjectsEachStep) : catalog.with_key(key);
      for (const disk::ObjectId id : ids) catalog.remove(id);
      total += ids.size();
      more = ids.size() == kObjectsEachStep;
      catalog.commit(!more);
    });
  }
  return total;
}

Json purge(const Json& request, Services& worker) {
  store::Store& store = worker.cache;
  const bool is_prefix = !request.contains("url");
  std::vector<std::string> keys;
  if (request.contains("host")) {
    keys = prefixes_of_host(request.at("host"));
  } else {
    keys = is_prefix ? std::vector{key_of(request.at("prefix"))} : keys_of(request.at("url"), worker);
  }
  std::size_t count = 0;
  std::exception_ptr failure;
  for (const std::string& key : keys) {
    // Twice, because until it has gone from both, each tier can bring an object back to the other.
    for (int pass = 0; pass < 2; ++pass) {
      count += store.invalidate_in_memory(key, is_prefix);
      if (const auto fault = on_each_disk(
              store, [&](store::DiskTier& tier) { count += purge_from_disk(tier.disk, key, is_prefix); }))
        failure = fault;
    }
  }
  if (failure) std::rethrow_exception(failure);
  return {{"purged", count}, {"in_cluster", worker.peers.membership.roster() != nullptr}};
}

// Unset if the deadline came first.
std::optional<Warming::Outcome> warm(const std::shared_ptr<Warming>& warming, Services& worker,
                                     const LineSocket& client, TimePoint deadline) {
  const auto cancel = [](Warming* ended) { ended->cancelled = true; };
  const std::unique_ptr<Warming, decltype(cancel)> even_if_the_client_leaves(warming.get());
  auto outcome = warming->outcome.get_future();
  worker.loop.post([&worker, warming] { start_warming(worker, warming); });
  while (outcome.wait_for(Milliseconds(100)) != std::future_status::ready) {
    if (Clock::now() >= deadline) return std::nullopt;
    client.send({{"bytes", warming->bytes.load()}, {"length", warming->length.load()}});
  }
  return outcome.get();
}

Json fetch(const Json& request, Services& worker, const LineSocket& client) {
  const auto warming = std::make_shared<Warming>();
  warming->url = request.at("url");
  warming->fields = request.at("headers");
  const Warming::Outcome outcome = warm(warming, worker, client, kNever).value_or(Warming::Outcome{});
  if (!outcome.problem.empty()) return {{"result", "failed"}, {"problem", outcome.problem}};
  return {{"result", outcome.was_stored ? "present" : "fetched"}, {"bytes", warming->bytes.load()}};
}

// The URLs that one stands for: itself, the one behind a mirror's, and those that it redirects to.
Json follow(const Json& request, Services& worker, const LineSocket& client) {
  constexpr auto kPatience = std::chrono::seconds(3);
  const std::string given = request.at("url");
  http::Url url;
  parse_url(given, url);
  const auto warming = std::make_shared<Warming>();
  warming->url = doors::url_behind_mirror(url, *config_of(worker)).value_or(given);
  warming->fields = request.at("headers");
  warming->only_follows = request.at("may_ask") ? "Cache-Control: no-store\r\nRange: bytes=0-0\r\n"
                                                : "Cache-Control: only-if-cached, max-stale\r\n";
  std::set<std::string> urls{given, warming->url};
  const auto outcome = warm(warming, worker, client, Clock::now() + kPatience);
  if (outcome) urls.insert(outcome->visited.begin(), outcome->visited.end());
  return {{"urls", urls}, {"stopped_by", outcome ? outcome->problem : "the origin is silent"}};
}

// From the disk itself, not the page cache. `on_checked` hears of each extent's size.
std::vector<disk::Extent> damaged_extents(const disk::Disk& disk, const disk::Record& record,
                                          const std::function<void(std::uint64_t)>& on_checked) {
  std::vector<disk::Extent> damaged;
  std::optional<disk::File> file;
  for (const disk::Extent& extent : record.extents) {
    try {
      if (!file) file.emplace(disk.directory.file_of(record.id), false);
      file->forget_cached(extent);
      if (!file->check(record.id, extent)) damaged.push_back(extent);
    } catch (const disk::Shortage&) {
      throw;
    } catch (const disk::Fault&) {
      damaged.push_back(extent);
    }
    on_checked(extent.count);
  }
  return damaged;
}

// False if it was damaged. What was is dropped, to be fetched again.
bool verify_object(store::DiskTier& tier, disk::ObjectId id,
                   const std::function<void(std::uint64_t)>& on_checked) {
  std::optional<disk::Record> record;
  bool good = true;
  tier.disk.await_index([&](disk::Catalog& catalog) {
    record = catalog.load(id);
    good = record || !catalog.summary(id);
    if (!good) catalog.remove(id);
  });
  if (!record) return good;
  on_checked(record->content ? record->content->size() : 0);
  const auto damaged = damaged_extents(tier.disk, *record, on_checked);
  if (damaged.empty()) return true;
  tier.disk.await_index([&](disk::Catalog& catalog) {
    good = !catalog.summary(id);  // It was evicted meanwhile.
    for (const disk::Extent& extent : damaged) catalog.remove_extent(id, extent.first);
  });
  if (const auto body = tier.live_body(id)) body->file()->distrust();
  return good;
}

Json verify(store::Store& store, const LineSocket& client) {
  if (store.disks().empty())
    throw std::runtime_error("cache.disk_path is unset, so there is no disk to check");
  std::uint64_t objects = 0;
  std::uint64_t bytes = 0;
  std::uint64_t damaged = 0;
  std::uint64_t length = 0;
  for (const auto& tier : store.disks()) length += tier->disk.usage().bytes;
  TimePoint next_word = Clock::now();
  const auto on_checked = [&](std::uint64_t count) {
    bytes += count;
    if (Clock::now() < next_word) return;
    next_word = Clock::now() + Milliseconds(100);
    client.send({{"bytes", bytes}, {"length", length}});
  };
  const auto failure = on_each_disk(store, [&](store::DiskTier& tier) {
    std::vector<disk::Summary> step;
    do {
      const disk::ObjectId last = step.empty() ? 0 : step.back().id;
      tier.disk.await_index([&](disk::Catalog& catalog) { step = catalog.after(last, kObjectsEachStep); });
      objects += step.size();
      for (const disk::Summary& object : step) {
        if (verify_object(tier, object.id, on_checked)) continue;
        ++damaged;
        tier.disk.health.on_loss(disk::Health::Damage, "sdproxy cache verify found damage");
        client.send({{"url", url_of(object.key)}});
      }
    } while (step.size() == kObjectsEachStep);
  });
  if (failure) std::rethrow_exception(failure);
  return {{"objects", objects}, {"bytes", bytes}, {"damaged", damaged}};
}

}  // namespace

Json run_command(const Json& request, Services& worker, const LineSocket& client) {
  const std::string command = request.at("command");
  if (command == "ls") return list(request, worker.cache, client);
  if (command == "purge") return purge(request, worker);
  if (command == "discard") {
    upkeep::discard_here(worker, boost::algorithm::unhex(request.at("keys").get<std::string>()));
    return Json::object();
  }
  if (command == "fetch") return fetch(request, worker, client);
  if (command == "follow") return follow(request, worker, client);
  if (command == "members") return list_members(worker, client);
  if (command == "everywhere") return run_everywhere(request.at("request"), worker, client);
  if (command == "verify") return verify(worker.cache, client);
  throw std::runtime_error("this proxy does not know the command " + http::excerpt(command));
}

}  // namespace proxy::control
