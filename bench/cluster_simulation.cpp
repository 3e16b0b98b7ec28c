// A simulation, not a measurement: members read files from byte 0 at once, by the proxy's own placement,
// relays, schedule, reputation and test for a crowd. Time passes in steps. In each, a link's rate is split
// evenly among its transfers, and what they cannot use is offered once more to the others. There is no
// latency, CPU or disk.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <list>
#include <numeric>

#include "proxy/cluster/crowds.hpp"
#include "proxy/cluster/reputation.hpp"
#include "proxy/cluster/schedule.hpp"

namespace {

using namespace proxy::cluster;  // NOLINT(google-build-using-namespace)

struct Options {
  std::size_t members = 1000;
  std::size_t readers = 0;
  std::uint64_t mib = 16384;
  std::size_t files = 1;
  std::size_t at_once = 16;
  std::size_t slow = 0;
  std::size_t rack = 0;
  double uplink = 4;
  double link_mib = 1000;
};

struct File {
  File(const std::vector<MemberId>& ids, std::size_t number, std::uint64_t stripes)
      : key(fmt::format("https://files.example.org:443/model{}", number)),
        placement(ids, key),
        first(number * stripes) {
    for (std::uint64_t stripe = 0; stripe < stripes; ++stripe) owners.push_back(placement.owner(stripe));
  }
  std::string key;
  Placement placement;
  std::uint64_t first;  // Among the stripes of all files.
  std::vector<std::size_t> owners;
};

struct Download {
  Download(const File& wanted, std::span<const std::size_t> group, std::uint64_t seed)
      : file(wanted), relays(group, file.key), schedule(file.placement, 0, seed) {}
  const File& file;
  Relays relays;
  Schedule schedule;
  Reputation reputation{std::chrono::seconds(3)};
  std::uint64_t position = 0;
  std::size_t lanes = 0;
  bool is_of_crowd = false;
  bool has_begun = false;
};

struct Member {
  std::vector<std::size_t> group;
  std::vector<float> held;  // How much of each stripe.
  std::vector<bool> is_asked;
  std::list<Download> downloads;
  Crowds crowds;
  std::size_t files_begun = 0;
  bool reads = false;
  bool is_slow = false;
  double sent = 0;  // In stripes, as all amounts here.
};

struct Link {
  double rate = 1;
  double left = 0;
  std::size_t users = 0;
};

struct Transfer {
  std::size_t from = 0;
  std::size_t to = 0;
  std::uint64_t stripe = 0;
  double began = 0;
  Download* download = nullptr;  // Null if it is for other members.
  Schedule::Turn turn;
  float done = 0;
};

class Simulation {
 public:
  Simulation(const Options& options, const std::vector<MemberId>& ids)
      : members(options.members),
        options_(options),
        origin_(options.members),
        links_((4 * options.members) + 2) {
    for (std::size_t number = 0; number < options.files; ++number) files_.emplace_back(ids, number, stripes_);
    std::vector<unsigned> racks(members.size());
    for (std::size_t at = 0; options.rack != 0 && at < racks.size(); ++at) racks[at] = rack_of(at) + 1;
    std::vector<std::size_t> order(members.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::mt19937_64(members.size()));
    for (std::size_t place = 0; place < order.size(); ++place) {
      const std::size_t at = order[place];
      members[at].group = group_of(at, racks);
      members[at].held.resize(options.files * stripes_);
      members[at].is_asked.resize(options.files * stripes_);
      members[at].reads = options.readers == 0 || place < options.readers;
      members[at].is_slow = place < options.slow;
      links_[2 * at].rate = links_[(2 * at) + 1].rate = members[at].is_slow ? 0.1 : 1;
    }
    for (Link& link : std::span(links_).subspan(2 * (origin_ + 1))) link.rate = options.uplink;
  }

  // Until the last of those that are not slow has all, in downloads by one client with no proxy.
  double run() {
    const auto is_done = [this](const Member& member) {
      return !member.reads || member.is_slow ||
             (member.files_begun == files_.size() && member.downloads.empty());
    };
    for (; !std::ranges::all_of(members, is_done); now_ += step_) {
      for (std::size_t member = 0; member < members.size(); ++member) read(member);
      move();
      settle();
    }
    return now_ / all_stripes();
  }
  [[nodiscard]] double all_stripes() const { return static_cast<double>(stripes_ * files_.size()); }

  std::vector<Member> members;
  double from_origin = 0;

 private:
  [[nodiscard]] std::size_t rack_of(std::size_t member) const { return member / options_.rack; }
  // One link moves one stripe in a unit of time.
  [[nodiscard]] proxy::Duration duration(double units) const {
    const double seconds = units * static_cast<double>(stripe_bytes_ >> 20) / options_.link_mib;
    return std::chrono::duration_cast<proxy::Duration>(std::chrono::duration<double>(seconds));
  }

  void read(std::size_t at) {
    Member& member = members[at];
    while (member.reads && member.downloads.size() < options_.at_once && member.files_begun < files_.size())
      member.downloads.emplace_back(
          *std::next(files_.begin(), static_cast<std::ptrdiff_t>(member.files_begun++)), member.group,
          std::mt19937_64(at)());
    for (Download& download : member.downloads) {
      const float* held = &member.held[download.file.first];
      while (download.position < stripes_ && held[download.position] >= 1) ++download.position;
      download.has_begun |= held[0] > 0;
      download.schedule.extend(std::min(stripes_, download.position + download.schedule.window()));
      while (download.lanes < (download.has_begun ? download.schedule.lanes() : 1)) {
        const auto turn = download.schedule.next();
        if (!turn) break;
        if (member.is_asked[download.file.first + turn->stripe]) {
          download.schedule.finish(*turn);
          if (!download.has_begun) break;
        } else {
          ++download.lanes;
          ask(at, download, *turn);
        }
      }
    }
    member.downloads.remove_if(
        [this](const Download& one) { return one.position == stripes_ && one.lanes == 0; });
  }

  void ask(std::size_t at, Download& download, Schedule::Turn turn) {
    const File& file = download.file;
    const std::size_t owner = file.owners[turn.stripe];
    const bool is_crowd =
        owner != at && !download.is_of_crowd && download.relays.count() > 2 &&
        members[owner].crowds.note_reader(file.key, at, false, proxy::TimePoint(duration(now_)));
    if (is_crowd) {
      download.is_of_crowd = true;
      download.schedule.use(download.relays);
      download.reputation.expect_even_loads();
    }
    const auto is_usable = [&download](std::size_t member) {
      return !download.reputation.is_avoided(member);
    };
    const std::size_t relay =
        download.is_of_crowd ? download.relays.best(turn.stripe, is_usable).value_or(at) : at;
    const std::size_t from = owner == at ? origin_ : relay == at ? owner : relay;
    start({from, at, file.first + turn.stripe, now_, &download, turn});
    if (from != origin_ && relay != at) {
      serve(relay, file, turn.stripe, download.schedule.end(),
            [&](std::uint64_t next) { return download.relays.relay(next) == relay; });
    } else {
      serve_as_owner(file, turn.stripe, download.schedule.end(), download.is_of_crowd);
    }
  }

  void serve_as_owner(const File& file, std::uint64_t stripe, std::uint64_t ahead, bool is_of_crowd) {
    const std::size_t owner = file.owners[stripe];
    if (is_of_crowd) members[owner].crowds.note_reader(file.key, 0, true, proxy::TimePoint(duration(now_)));
    serve(owner, file, stripe, is_of_crowd ? stripe + 1 : ahead,
          [&](std::uint64_t next) { return file.owners[next] == owner; });
  }

  // That stripe, and its next few.
  void serve(std::size_t at, const File& file, std::uint64_t asked, std::uint64_t ahead,
             const std::function<bool(std::uint64_t)>& is_its_own) {
    std::size_t left = 1 + Schedule::kPrefetchedStripes;
    for (std::uint64_t stripe = asked; left > 0 && stripe < ahead; ++stripe) {
      if (stripe != asked && !is_its_own(stripe)) continue;
      --left;
      if (members[at].is_asked[file.first + stripe]) continue;
      const std::size_t owner = file.owners[stripe];
      start({owner == at ? origin_ : owner, at, file.first + stripe, now_});
      if (owner != at) serve_as_owner(file, stripe, ahead, true);
    }
  }

  // What a member has asked of a relay does not count, as it may not wait for that on another's behalf.
  void start(Transfer transfer) {
    transfer.done = members[transfer.to].held[transfer.stripe];
    const bool is_from_relay = transfer.download != nullptr && transfer.from != origin_ &&
                               transfer.from != transfer.download->file.owners[transfer.turn.stripe];
    if (!is_from_relay) members[transfer.to].is_asked[transfer.stripe] = true;
    transfers_.push_back(transfer);
  }

  template <class Visit>
  void visit_links(const Transfer& transfer, Visit visit) {
    visit(links_[2 * transfer.from]);
    visit(links_[(2 * transfer.to) + 1]);
    if (options_.rack == 0 || (transfer.from != origin_ && rack_of(transfer.from) == rack_of(transfer.to)))
      return;
    if (transfer.from != origin_) visit(links_[2 * (origin_ + 1 + rack_of(transfer.from))]);
    visit(links_[(2 * (origin_ + 1 + rack_of(transfer.to))) + 1]);
  }

  [[nodiscard]] float available(const Transfer& transfer) const {
    return (transfer.from == origin_ ? 1 : members[transfer.from].held[transfer.stripe]) - transfer.done;
  }

  void move() {
    for (Link& link : links_) link.left = link.rate * step_;
    for (int offer = 0; offer < 2; ++offer) {
      std::vector<std::pair<Transfer*, double>> moving;
      for (Link& link : links_) link.users = 0;
      for (Transfer& transfer : transfers_) {
        if (available(transfer) <= 0) continue;
        moving.emplace_back(&transfer, available(transfer));
        visit_links(transfer, [](Link& link) { ++link.users; });
      }
      for (auto& one : moving)
        visit_links(*one.first, [&one](const Link& link) {
          one.second = std::min(one.second, link.left / static_cast<double>(link.users));
        });
      for (const auto& one : moving) {
        Transfer& transfer = *one.first;
        visit_links(transfer, [&one](Link& link) { link.left = std::max(0.0, link.left - one.second); });
        transfer.done += static_cast<float>(one.second);
        if (transfer.done > 0.9999F) transfer.done = 1;
        float& held = members[transfer.to].held[transfer.stripe];
        held = std::max(held, transfer.done);
        (transfer.from == origin_ ? from_origin : members[transfer.from].sent) += one.second;
      }
    }
  }

  void settle() {
    std::vector<Transfer> given_up;
    std::erase_if(transfers_, [&](const Transfer& transfer) {
      Download* download = transfer.download;
      const bool is_whole = members[transfer.to].held[transfer.stripe] >= 1;
      if (is_whole) members[transfer.to].is_asked[transfer.stripe] = true;
      if (download == nullptr) return is_whole;
      if (is_whole) {
        download->reputation.on_stripe(transfer.from, duration(now_ - transfer.began));
        download->schedule.finish(transfer.turn);
        --download->lanes;
        return true;
      }
      if (members[transfer.to].is_asked[transfer.stripe]) return false;  // Only a relay can be given up here.
      if (transfer.turn.stripe == download->position)
        download->reputation.on_wait(transfer.from, duration(now_ - transfer.began), duration(step_));
      if (download->reputation.is_avoided(transfer.from)) given_up.push_back(transfer);
      return download->reputation.is_avoided(transfer.from);
    });
    for (const Transfer& transfer : given_up) ask(transfer.to, *transfer.download, transfer.turn);
  }

  const Options& options_;
  std::uint64_t stripe_bytes_ = stripe_bytes(options_.mib << 20);
  std::uint64_t stripes_ = (options_.mib << 20) / stripe_bytes_;
  double step_ = static_cast<double>(std::min(options_.files, options_.at_once));
  std::size_t origin_;
  std::vector<Link> links_;  // Out and in: of each member, the origin, and each rack.
  std::list<File> files_;
  std::vector<Transfer> transfers_;
  double now_ = 0;
};

int simulate(int argc, char** argv) {
  CLI::App app("Simulates a cluster's download.");
  Options options;
  app.option_defaults()->always_capture_default();
  app.add_option("--members", options.members)->check(CLI::Range(2, 8192));
  app.add_option("--readers", options.readers, "0 for all");
  app.add_option("--mib", options.mib, "Each file's size")->check(CLI::Range(5, 1 << 20));
  app.add_option("--files", options.files)->check(CLI::Range(1, 1024));
  app.add_option("--at-once", options.at_once, "Files that each client reads together")
      ->check(CLI::Range(1, 64));
  app.add_option("--slow", options.slow, "Members whose links are ten times slower");
  app.add_option("--rack", options.rack, "Members in each rack; 0 for no racks");
  app.add_option("--uplink", options.uplink, "Each rack's, in members' links")->check(CLI::Range(0.1, 1e4));
  app.add_option("--link-mib", options.link_mib, "Each link's MiB a second")->check(CLI::Range(0.1, 1e5));
  CLI11_PARSE(app, argc, argv);

  std::vector<MemberId> ids;
  while (ids.size() < options.members)
    ids.push_back(
        id_of(sdp::Address::parse_ip(fmt::format("10.0.{}.{}", ids.size() / 256, ids.size() % 256), 3128)
                  .value_or(sdp::Address{})));
  Simulation simulation(options, ids);
  const double time = simulation.run();
  const auto most_sent = [&simulation](bool reads) {
    double most = 0;
    for (const Member& member : simulation.members)
      most = std::max(most, member.reads == reads ? member.sent : 0);
    return most / simulation.all_stripes();
  };
  fmt::print(
      "simulated: the last finishes in {:.2f} lone downloads; the origin sends {:.2f} of the whole, the "
      "busiest reader {:.2f}, "
      "and the busiest other member {:.2f}\n",
      time, simulation.from_origin / simulation.all_stripes(), most_sent(true), most_sent(false));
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
