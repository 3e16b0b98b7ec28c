#include <fmt/format.h>

#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "sdp/base/limits.hpp"
#include "sdp/tools/perf/modes.hpp"

namespace sdp::perf {
namespace {

using Json = nlohmann::ordered_json;
constexpr auto kPatience = std::chrono::seconds(60);
constexpr auto kRunTime = std::chrono::seconds(1);

double seconds_since(TimePoint start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

class Client : Pinned {
 public:
  explicit Client(const Options& options)
      : options_(options),
        loop_(options.share_links, options.zero_copy_bytes_min),
        control_(Endpoint::connect(loop_, options.route)) {}

  Json ends() {
    const Report report = ask(Command::Describe, 0);
    connected_ = true;
    std::string server(report.description.data(),
                       strnlen(report.description.data(), report.description.size()));
    std::ranges::replace_if(server, [](char c) { return c < ' ' || c > '~'; }, '?');
    return {{"client", control_->describe()}, {"server", server}};
  }

  Json latency(std::size_t size) {
    constexpr std::size_t kWarmUp = 200;
    std::vector<char> message(size, 'l');
    std::vector<double> trips;
    const TimePoint start = Clock::now();
    const auto finished = [&](TimePoint now) {
      return options_.iterations != 0 ? trips.size() >= options_.iterations
                                      : now - start >= kRunTime && !trips.empty();
    };
    for (std::size_t count = size > 4096 ? 4 : kWarmUp; !finished(Clock::now()); count = kWarmUp) {
      command(Command::Echo, count * size);
      for (std::size_t trip = 0; trip < count; ++trip) {
        const TimePoint before = Clock::now();
        exchange({message.data(), size}, message);
        if (warm_) trips.push_back(seconds_since(before) * 1e6);
      }
      warm_ = true;
    }
    if (options_.iterations != 0) trips.resize(options_.iterations);
    std::ranges::sort(trips);
    Json row{{"bytes", size},
             {"iterations", trips.size()},
             {"best_us", trips.front()},
             {"typical_us", trips[trips.size() / 2]},
             {"p99_us", trips[trips.size() * 99 / 100]},
             {"worst_us", trips.back()}};
    if (!options_.histogram) return row;
    std::map<std::uint64_t, std::size_t> buckets;
    for (const double trip : trips) ++buckets[std::bit_ceil(static_cast<std::uint64_t>(trip * 1000))];
    for (const auto& [bound, count] : buckets)
      row["histogram"].push_back({{"up_to_us", static_cast<double>(bound) / 1000}, {"count", count}});
    return row;
  }

  Json throughput(std::size_t size) {
    const std::string message(size, 'b');
    const std::uint64_t read_before = loop_.engine.counters().zero_copy_bytes_sent;
    std::size_t total = 0;
    const TimePoint start = Clock::now();
    for (std::size_t count = options_.iterations != 0 ? options_.iterations : 16;; count = total / 2) {
      command(Command::Sink, count * size);
      for (std::size_t sent = 0; sent < count; ++sent) exchange(message, {});
      read_report();
      total += count;
      if (options_.iterations != 0 || Clock::now() - start >= kRunTime) break;
    }
    const double rate = static_cast<double>(total) / seconds_since(start);
    Json row{{"bytes", size},
             {"iterations", total},
             {"gbit_per_s", rate * static_cast<double>(size) * 8 / 1e9},
             {"messages_per_s", rate}};
    if (options_.zero_copy_bytes_min != 0)
      row["zero_copy_bytes"] = loop_.engine.counters().zero_copy_bytes_sent - read_before;
    return row;
  }

  // A connect counts once the server holds it. The first run shows the memory; later ones reuse it.
  Json connects(std::size_t run) {
    constexpr std::size_t kBurst = 1000;
    const auto server_before = static_cast<double>(ask(Command::AwaitConnections, 0).resident_bytes);
    const auto client_before = static_cast<double>(resident_bytes());
    double server_after = 0;
    const TimePoint start = Clock::now();
    while (held_.size() < options_.connections) {
      held_.push_back(Endpoint::connect(loop_, options_.route));
      if (held_.size() % kBurst == 0 || held_.size() == options_.connections) {
        server_after = static_cast<double>(ask(Command::AwaitConnections, held_.size()).resident_bytes);
      }
    }
    const auto count = static_cast<double>(held_.size());
    const double rate = count / seconds_since(start);
    const double client_growth = static_cast<double>(resident_bytes()) - client_before;
    for (const auto& connection : held_)
      connection->reset_on_close();  // Or TIME_WAIT would slow TCP's next run.
    held_.clear();
    return {{"run", run},
            {"connections", options_.connections},
            {"connects_per_s", rate},
            {"client_bytes_each", client_growth / count},
            {"server_bytes_each", (server_after - server_before) / count}};
  }

 private:
  void exchange(Bytes out, Buffer in) {
    std::optional<TimePoint> give_up;
    for (unsigned steps = 1;; ++steps) {
      if (!out.empty()) out.remove_prefix(control_->write(out));
      loop_.engine.flush();
      if (!in.empty()) in = in.subspan(control_->read(in));
      if (out.empty() && in.empty()) return;
      if (control_->error() != 0) fail(control_->error());
      if (steps % 16 == 0) {
        if (give_up && Clock::now() > *give_up) fail(ETIMEDOUT);
        give_up = give_up.value_or(Clock::now() + kPatience);
        check_held();
      }
      loop_.step();
    }
  }

  void check_held() {
    std::array<char, 1> byte{};
    if (!held_.empty() && held_.back()->read(byte) == 0 && held_.back()->error() != 0)
      fail(held_.back()->error());
  }

  [[noreturn]] void fail(int error) const {
    const std::string server = options_.route.destination.text();
    if (connected_)
      throw Failure(Exit::Lost, fmt::format("a connection to {} failed: {}", server, std::strerror(error)));
    if (error == ECONNREFUSED)
      throw Failure(Exit::Refused,
                    fmt::format("{} refused the connection; run sdp-perf there with no host", server));
    throw Failure(Exit::Unreachable, fmt::format("cannot reach {}: {}", server, std::strerror(error)));
  }

  void command(Command::Verb verb, std::uint64_t amount) {
    exchange(wire::bytes_of(Command{verb, amount}), {});
  }

  Report read_report() {
    Report report{};
    exchange({}, {reinterpret_cast<char*>(&report), sizeof report});
    return report;
  }

  Report ask(Command::Verb verb, std::uint64_t amount) {
    command(verb, amount);
    return read_report();
  }

  const Options& options_;
  Loop loop_;
  std::unique_ptr<Endpoint> control_;
  std::vector<std::unique_ptr<Endpoint>> held_;
  bool connected_ = false;
  bool warm_ = false;
};

void print_table(const Json& rows) {
  for (const Json& row : rows) {
    std::string names;
    std::string values;
    for (const auto& [name, value] : row.items()) {
      if (value.is_array()) continue;
      names += fmt::format("{:>19}", name);
      values += value.is_number_float() ? fmt::format("{:>19.2f}", value.get<double>())
                                        : fmt::format("{:>19}", value.dump());
    }
    fmt::print("{}{}\n", &row == &rows.front() ? names + "\n" : "", values);
    if (row.contains("histogram")) print_table(row["histogram"]);
  }
}

}  // namespace

void measure(const Options& options) {
  Client client(options);
  Json result = client.ends();
  Json& rows = result["results"];
  for (std::size_t run = 1; options.mode == "conn" && run <= options.runs; ++run)
    rows.push_back(client.connects(run));
  for (const std::size_t size : options.sizes)
    rows.push_back(options.mode == "lat" ? client.latency(size) : client.throughput(size));
  if (options.json) return fmt::print("{}\n", result.dump(2));
  fmt::print("client: {}\nserver: {}\n{}", result["client"].get<std::string>(),
             result["server"].get<std::string>(),
             options.mode == "lat" ? "Times are whole round trips.\n" : "");
  print_table(rows);
}

}  // namespace sdp::perf
