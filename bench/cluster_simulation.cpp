// A simulation, not a measurement: every member reads one file from byte 0 at once, by the proxy's own
// placement and schedule. Time passes in steps. In each, a link's rate is split evenly among its transfers,
// and what a transfer cannot use is lost. There is no latency, CPU or disk.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <numeric>

#include "proxy/cluster/schedule.hpp"

namespace {

using proxy::cluster::Placement;
using proxy::cluster::Schedule;

struct Transfer {
  Schedule::Turn turn;
  double done = 0;  // In stripes, as all amounts here.
};

struct Reader {
  Schedule schedule;
  std::vector<bool> held;
  std::vector<Transfer> transfers;
  std::uint64_t position = 0;
};

class Simulation {
 public:
  Simulation(const Placement& placement, std::uint64_t stripes, double origin_links)
      : sent(placement.member_count()),
        origin_links_(origin_links),
        fetched_(stripes, kUnasked),
        next_owned_(stripes) {
    std::vector<std::uint64_t> later(placement.member_count(), stripes);
    for (std::uint64_t stripe = stripes; stripe-- > 0;)
      next_owned_[stripe] = std::exchange(later[placement.owner(stripe)], stripe);
    for (std::size_t member = 0; member < placement.member_count(); ++member)
      readers_.push_back({Schedule(placement, 0, std::mt19937_64(member)()), std::vector<bool>(stripes)});
  }

  void run() {
    for (; finish_times.size() < readers_.size(); now_ += kStep) {
      std::vector<std::size_t> sending(readers_.size());
      for (std::size_t member = 0; member < readers_.size(); ++member) ask(member, sending);
      peak_serving = std::max(peak_serving, std::ranges::max(sending));
      fetch();
      for (std::size_t member = 0; member < readers_.size(); ++member) receive(member, sending);
    }
  }

  std::vector<double> sent;
  std::vector<double> finish_times;  // In order; one link moves one stripe in a unit of time.
  double from_origin = 0;
  std::size_t peak_calling = 0;
  std::size_t peak_serving = 0;

 private:
  static constexpr double kStep = 1;
  static constexpr double kUnasked = -1;

  void ask(std::size_t member, std::vector<std::size_t>& sending) {
    Reader& reader = readers_[member];
    reader.schedule.extend(
        std::min<std::uint64_t>(fetched_.size(), reader.position + reader.schedule.window()));
    while (const auto turn =
               reader.transfers.size() < Schedule::kLanes ? reader.schedule.next() : std::nullopt) {
      reader.transfers.push_back({*turn});
      std::uint64_t stripe = turn->stripe;
      for (std::size_t count = 0; count <= Schedule::kPrefetchedStripes && stripe < reader.schedule.end();
           ++count, stripe = next_owned_[stripe]) {
        if (fetched_[stripe] != kUnasked) continue;
        fetched_[stripe] = 0;
        fetching_.push_back(stripe);
      }
    }
    for (const Transfer& transfer : reader.transfers)
      sending[transfer.turn.owner] += transfer.turn.owner == member ? 0 : 1;
    peak_calling = std::max(peak_calling, reader.transfers.size());
  }

  void fetch() {
    const double share =
        kStep * origin_links_ / std::max(origin_links_, static_cast<double>(fetching_.size()));
    for (const std::uint64_t stripe : fetching_) {
      const double amount = std::min(share, 1 - fetched_[stripe]);
      fetched_[stripe] += amount;
      from_origin += amount;
    }
    std::erase_if(fetching_, [this](std::uint64_t stripe) { return is_whole(fetched_[stripe]); });
  }

  void receive(std::size_t member, const std::vector<std::size_t>& sending) {
    Reader& reader = readers_[member];
    if (reader.transfers.empty()) return;
    for (Transfer& transfer : reader.transfers) {
      const auto [stripe, owner, scattered] = transfer.turn;
      const double share =
          owner == member ? 1
                          : kStep / static_cast<double>(std::max(sending[owner], reader.transfers.size()));
      const double amount = std::min(share, fetched_[stripe] - transfer.done);
      transfer.done += amount;
      sent[owner] += owner == member ? 0 : amount;
      if (!is_whole(transfer.done)) continue;
      reader.held[stripe] = true;
      reader.schedule.finish(transfer.turn);
    }
    std::erase_if(reader.transfers, [](const Transfer& transfer) { return is_whole(transfer.done); });
    while (reader.position < fetched_.size() && reader.held[reader.position]) ++reader.position;
    if (reader.position == fetched_.size()) finish_times.push_back(now_ + kStep);
  }

  static bool is_whole(double amount) { return amount > 1 - 1e-9; }

  double origin_links_;
  std::vector<double> fetched_;
  std::vector<std::uint64_t> next_owned_;  // By the same member.
  std::vector<std::uint64_t> fetching_;
  std::vector<Reader> readers_;
  double now_ = 0;
};

int simulate(int argc, char** argv) {
  CLI::App app("Simulates a cluster's download.");
  std::uint32_t members = 1000;
  std::uint64_t gib = 16;
  double origin_links = 1;
  app.add_option("--members", members)->capture_default_str()->check(CLI::Range(2, 8192));
  app.add_option("--gib", gib, "The file's size")->capture_default_str()->check(CLI::Range(1, 1024));
  app.add_option("--origin-links", origin_links, "The origin's rate, in members' links")
      ->capture_default_str()
      ->check(CLI::Range(0.01, 1e4));
  CLI11_PARSE(app, argc, argv);

  std::vector<proxy::cluster::MemberId> ids;
  ids.reserve(members);
  for (std::uint32_t member = 0; member < members; ++member)
    ids.push_back(proxy::cluster::id_of(
        sdp::Address::parse_ip(fmt::format("10.0.{}.{}", member / 256, member % 256), 3128)
            .value_or(sdp::Address{})));
  const Placement placement(ids, "https://files.example.org:443/model");
  const std::uint64_t stripes = (gib << 30) / proxy::cluster::stripe_bytes(gib << 30);
  Simulation simulation(placement, stripes, origin_links);
  simulation.run();

  const auto file = static_cast<double>(stripes);
  const double direct = file / std::min(origin_links, 1.0);
  const double mean = std::accumulate(simulation.sent.begin(), simulation.sent.end(), 0.0) / members;
  fmt::print("simulation of {} members and {} GiB in {} stripes\n", members, gib, stripes);
  fmt::print("load: the origin sends {:.2f} files; the busiest member {:.2f} times the mean\n",
             simulation.from_origin / file, std::ranges::max(simulation.sent) / mean);
  fmt::print("links: a member has at most {} calls out, and serves at most {}\n", simulation.peak_calling,
             simulation.peak_serving);
  fmt::print(
      "time, in direct downloads by one client: median {:.2f}, last {:.2f}; through one cache {:.0f}\n",
      simulation.finish_times[members / 2] / direct, simulation.finish_times.back() / direct,
      std::max(members * file / direct, 1.0));
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return simulate(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
