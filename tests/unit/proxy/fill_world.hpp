// Origins and members that misbehave, on a simulated clock, around the real plan, verdicts and store.
#pragma once

#include <random>

#include "proxy/fill/plan.hpp"
#include "proxy/relay/pump.hpp"
#include "proxy/store/intake.hpp"
#include "tests/unit/proxy/fixtures.hpp"

namespace proxy::simulated {

using fill::Outcome;
using Milliseconds = std::chrono::milliseconds;
inline constexpr Duration kStep = Milliseconds(20);
inline constexpr std::uint64_t kMiB = 1 << 20;

// Its period is a prime, so that bytes at a wrong offset never look right.
inline Bytes content(int version, std::uint64_t first, std::size_t most) {
  constexpr std::size_t kPeriod = 100'003;
  static const std::string pattern = [] {
    std::string made(kPeriod, '\0');
    std::ranges::generate(
        made, [random = std::minstd_rand(kPeriod)]() mutable { return static_cast<char>(random()); });
    return made;
  }();
  return Bytes(pattern).substr((first + version) % kPeriod, most);
}

struct Weather {
  std::uint64_t length = 0;
  std::uint64_t each_step = 0;  // Bytes on one connection.
  std::uint64_t link_step = 0;  // And on all of them.
  std::size_t members = 0;
  bool cuts = false;  // And stalls, and throttles.
  bool ignores_ranges = false;
  bool fits = true;
  bool has_crowd = false;
  Duration credential_life = Duration::max();
  TimePoint changes_at = kNever;
};

struct Stream final : BodySource {
  bool has_input() override { return allowed > 0 && position < breaks_at; }
  std::size_t read(Buffer into) override {
    const std::size_t count =
        content(version, position, std::min({into.size(), allowed, std::min(end, breaks_at) - position}))
            .copy(into.data(), into.size());
    advance(count);
    return count;
  }
  bool done() override { return position == end; }
  const char* problem() override { return position == breaks_at && !stalls ? "cut" : nullptr; }
  [[nodiscard]] Bytes trailers() const override { return {}; }
  [[nodiscard]] std::size_t limit(std::size_t most) const override { return most; }
  void advance(std::size_t count) override {
    position += count;
    allowed -= count;
  }
  [[nodiscard]] std::uint64_t activity() const override { return position; }

  int version = 1;
  std::uint64_t position = 0;
  std::uint64_t end = 0;
  std::uint64_t breaks_at = UINT64_MAX;
  std::uint64_t allowed = 0;
  bool stalls = false;
};

struct Download {
  std::optional<fill::FillPlan> plan;
  TimePoint expires_at;
};

struct RunningLane {
  RunningLane(std::shared_ptr<Download> of, fill::Lane& own, Actor& actor, store::Store& store)
      : download(std::move(of)), lane(own) {
    intake.emplace(actor, store, *lane.claim, SIZE_MAX);
  }
  ~RunningLane() {
    intake.reset();
    download->plan->remove(lane);
  }

  std::shared_ptr<Download> download;
  fill::Lane& lane;
  std::optional<store::Intake> intake;
  std::optional<Stream> stream;
  TimePoint moved_at;
  bool is_retired = false;
};

class World {
 public:
  World(const Weather& given, std::uint64_t seed, Job& job) : weather(given), random(seed), job_(job) {
    store_.set_limit(64 * kMiB);
    parse_request(request_, "GET http://a/file");
    for (std::size_t member = 0; member < weather.members; ++member) ids_.push_back(random());
    group_ = cluster::group_of(0, std::vector<unsigned>(std::max<std::size_t>(1, ids_.size())));
  }

  bool chance(int percent) { return static_cast<int>(random() % 100) < percent; }

  store::Stored open() {
    const rfc9111::Version version = rfc9111::Version{tag(), "", weather.length}.identify("");
    return store_
        .open_or_create({.key = {"a", version},
                         .bytes = weather.length,
                         .object_bytes_max = weather.fits ? SIZE_MAX : 0,
                         .furthest = store::Source::Relay})
        .stored;
  }

  std::shared_ptr<Download> plan(const std::shared_ptr<store::Body>& body, std::uint64_t end) {
    const bool expires = weather.credential_life != Duration::max();
    const auto download = std::make_shared<Download>();
    download->expires_at = expires ? now + weather.credential_life : kNever;
    std::optional<fill::Members> members;
    if (!ids_.empty())
      members = {ids_, 0, "a", [](std::size_t) { return true; }, std::chrono::seconds(2), random(), group_};
    download->plan.emplace(body,
                           fill::Terms{.end = end,
                                       .connections_max = 8,
                                       .stall_patience = std::chrono::seconds(5),
                                       .response_patience = std::chrono::seconds(60),
                                       .may_expire_at = expires ? now : kNever},
                           members, uplink, now);
    return download;
  }

  void run(const std::shared_ptr<Download>& download, fill::Lane* lane) {
    if (lane != nullptr) lanes_.emplace_back(download, *lane, job_, store_);
  }

  void step() {
    now += kStep;
    const auto is_reading = [](RunningLane& one) {
      return one.stream && !one.lane.turn.member && !one.lane.claim->is_parked();
    };
    share_ =
        std::min(weather.each_step,
                 weather.link_step / std::max<std::size_t>(1, std::ranges::count_if(lanes_, is_reading)));
    for (auto one = lanes_.begin(); one != lanes_.end();)
      one = step(*one) ? std::next(one) : lanes_.erase(one);
  }
  [[nodiscard]] bool is_idle() const { return lanes_.empty(); }

  Weather weather;
  std::mt19937_64 random;
  TimePoint now;
  Uplink uplink;
  std::uint64_t origin_bytes = 0;

 private:
  [[nodiscard]] int version() const { return now < weather.changes_at ? 1 : 2; }
  [[nodiscard]] std::string tag() const { return http::join(version()); }

  // As a Filler does. False once the lane has ended.
  bool step(RunningLane& one) {
    fill::FillPlan& plan = *one.download->plan;
    if (const auto outcome = one.is_retired ? std::nullopt : take_turn(one)) {
      one.stream.reset();
      one.intake->end_reply();
      one.is_retired = !plan.on_outcome(one.lane, *outcome, now);
      if (one.is_retired) one.intake->close();
      if (one.is_retired) plan.retire(one.lane);
    }
    while (fill::Lane* lane = plan.add_lane(now)) run(one.download, lane);
    if (!one.is_retired) return plan.keeps(one.lane, now);
    if (!one.intake->is_drained()) return true;
    plan.release(one.lane);
    return plan.awaits_readers(one.lane);
  }

  std::optional<Outcome> take_turn(RunningLane& one) {
    fill::FillPlan& plan = *one.download->plan;
    if (now < one.lane.turn.not_before) return std::nullopt;
    if (!one.stream) {
      one.moved_at = now;
      one.stream.emplace();
      return plan.on_reply(one.lane, one.lane.turn.member ? ask_member(one) : ask_origin(one), now);
    }
    if (one.lane.claim->is_parked()) return std::nullopt;
    Stream& stream = *one.stream;
    const std::uint64_t before = stream.position;
    stream.allowed = one.lane.turn.member ? weather.link_step / 8 : share_;
    Pump pump(stream, *one.intake);
    while (pump.run() == Pump::State::Yielding) {
    }
    if (!one.lane.turn.member) origin_bytes += stream.position - before;
    const bool awaits_source = pump.state() == Pump::State::AwaitsSource;
    if (stream.position > before || !awaits_source) one.moved_at = now;
    const bool is_in_time =
        plan.on_progress(one.lane, awaits_source, now) && now - one.moved_at < one.lane.turn.patience;
    if (pump.state() == Pump::State::Done) return Outcome::Done;
    if (pump.state() != Pump::State::SinkFailed)
      return pump.has_ended() || !is_in_time ? std::optional(Outcome::Broken) : std::nullopt;
    if (!plan.parks(one.lane, now)) return Outcome::Overtaken;
    one.intake->end_reply();
    return std::nullopt;
  }

  void start_stream(RunningLane& one, std::uint64_t first, std::uint64_t end) {
    Stream& stream = *one.stream;
    stream.version = version();
    stream.position = first;
    stream.end = end;
    // Never before it has brought something new, or giving up would be right.
    const std::uint64_t wanted = one.lane.claim->position();
    if (weather.cuts && chance(30)) stream.breaks_at = wanted + 1 + (random() % (end - wanted));
    stream.stalls = !one.lane.turn.member && chance(20);
  }

  fill::Reply ask_origin(RunningLane& one) {
    const store::Claim& claim = *one.lane.claim;
    const std::uint64_t first = weather.ignores_ranges ? 0 : claim.position();
    const std::uint64_t end = weather.ignores_ranges ? weather.length : claim.reach();
    std::string head = weather.ignores_ranges ? "200 OK"
                                              : http::join("206 Part\r\nContent-Range: bytes ", first, "-",
                                                           end - 1, "/", weather.length);
    if (weather.cuts && one.lane.fruitless < 2 && chance(15)) head = "429 Later\r\nRetry-After: 9";
    if (now >= one.download->expires_at) head = "403 Expired";
    http::Response response;
    response.gather(
        http::join("HTTP/1.1 ", head, "\r\nETag: ", tag(), "\r\nContent-Length: ", end - first, "\r\n\r\n"));
    EXPECT_FALSE(response.parse(false));
    start_stream(one, first, end);
    return fill::judge({request_, claim.body().key().version, claim.position(), claim.reach()}, response, 0);
  }

  fill::Reply ask_member(RunningLane& one) {
    const store::Claim& claim = *one.lane.claim;
    if (weather.has_crowd && one.lane.turn.may_be_referred) return {fill::Verdict::Referred};
    if (one.lane.turn.role == store::Source::Origin) return {};
    const bool is_expired = now >= one.download->expires_at;
    const bool is_home = one.lane.turn.member == cluster::Placement(ids_, "a").owner(0);
    const bool has_lifeline = is_home && !one.lane.turn.is_lifeline && claim.position() >= lifeline_from_;
    if (weather.ignores_ranges || claim.body().validator() != tag() || (is_expired && !has_lifeline))
      return {};
    if (one.lane.turn.is_lifeline) lifeline_from_ = std::min(lifeline_from_, claim.position());
    start_stream(one, claim.position(), claim.reach());
    return {fill::Verdict::HasOurRange};
  }

  Job& job_;
  store::Store store_{job_.loop().budget()};
  http::Request request_;
  std::vector<cluster::MemberId> ids_;
  std::vector<std::size_t> group_;
  std::list<RunningLane> lanes_;
  std::uint64_t share_ = 0;
  std::uint64_t lifeline_from_ = UINT64_MAX;
};

}  // namespace proxy::simulated
