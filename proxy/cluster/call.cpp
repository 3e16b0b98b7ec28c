#include "proxy/cluster/call.hpp"

#include <cstring>

#include "proxy/cluster/member_tls.hpp"
#include "proxy/http/text.hpp"
#include "proxy/io/errand.hpp"
#include "proxy/upstream/race.hpp"

namespace proxy::cluster {
namespace {

constexpr Duration kProbePause = std::chrono::seconds(1);
constexpr Duration kRailPause = std::chrono::seconds(30);
// A member that has frozen is silent on them all.
constexpr int kRailsTriedMax = 2;
constexpr Duration kSdpRetryPause = std::chrono::minutes(1);

http::Failure broken_by(int error) {
  return {upstream::is_our_own_fault(error) ? 503 : 502, "destination_unavailable", Peers::cause_of(error)};
}

Task<Done> run_probe(Job& job, Peers& peers, MemberPtr member) {
  for (;;) {
    Task<std::optional<Reply>> asking = peers.tell(job, member, {});
    co_await asking;
    // One that has missed a write must hear of that as soon as it is back, though we have no other work for
    // it.
    if (member->missed_news == 0 || !peers.membership.lists(member)) break;
    co_await job.sleep_until(job.loop().now() + kProbePause);
  }
  member->next_probe = job.loop().now() + kProbePause;
  co_return Done{};
}

http::Failure failure_of(tls::Session::Handshake state, const tls::Session& session, const Channel& channel) {
  using enum tls::Session::Handshake;
  if (state == NeedsInput) return broken_by(ETIMEDOUT);
  if (session.input.empty()) return broken_by(channel.error() != 0 ? channel.error() : ECONNRESET);
  if (session.input.starts_with("HTTP/"))
    return http::bad_reply("it answered in plain HTTP, so it has no [cluster] or is of another release");
  return http::bad_reply(state == Failed ? session.problem : "it did not prove the secret");
}

template <class Condition>
Task<Result<Reply>> await_reply(Job& job, MemberChannel& channel, TimePoint deadline,
                                Condition has_fallen_silent) {
  for (channel.flush(); !channel.has_note(); channel.flush()) {
    if (channel.read_failed()) co_return broken_by(channel.error());
    if (channel.has_input()) co_return broken_by(EBADMSG);
    if (job.expired(deadline) || (channel.misses_beats() && has_fallen_silent()))
      co_return broken_by(ETIMEDOUT);
    co_await job.wait(std::min(deadline, next_multiple(job.loop().now(), MemberChannel::kBeatPeriod)));
  }
  std::optional<Reply> reply = decode_reply(channel.take_note().value_or(""));
  if (!reply) co_return broken_by(EBADMSG);
  co_return std::move(*reply);
}

bool may_use_sdp(const Config& config) {
  const auto& named = config.server.transports;
  return !named || named->contains(Transport::Verbs) || named->contains(Transport::Local);
}

}  // namespace

std::string Peers::cause_of(int error) {
  if (error == ETIMEDOUT) return "it was silent for longer than cluster.timeout_ms";
  return error == EBADMSG || error == EPROTO ? "what it sent was damaged" : std::strerror(error);
}

bool Peers::is_up(const MemberPtr& member) {
  if (!member->down) return true;
  if (services_.loop.now() >= member->next_probe.load()) probe(member);
  return false;
}

void Peers::probe(const MemberPtr& member) {
  if (member->next_probe.exchange(kNever) != kNever)
    start_errand(services_.loop, services_.jobs,
                 [this, member](Job& job) { return run_probe(job, *this, member); });
}

void Peers::note_missed_news(const MemberPtr& member) {
  ++member->missed_news;
  probe(member);
}

void Peers::mark_down(Member& member, Bytes cause) {
  ++membership.failures;
  member.set_problem(cause);
  member.is_silent = cause == cause_of(ETIMEDOUT);
  if (member.down.exchange(true)) return;
  if (TimePoint due = member.next_probe; due != kNever)
    member.next_probe.compare_exchange_strong(due, services_.loop.now() + kProbePause);
  log::warning(http::join("member ", member.address.text(), " is down: ", cause));
}

Task<Result<upstream::ConnectionPtr>> Peers::connect(Job& job, Member& member, Rail& rail,
                                                     const Config& config) {
  const std::vector<std::string>& secrets = config.cluster.secrets;
  if (secrets.empty())
    co_return http::Failure{503, "destination_unavailable", "this proxy has left the cluster"};
  const upstream::Resolved resolved{std::vector(1, rail.address)};
  const std::string key = rail.address.text();
  const bool tries_sdp = may_use_sdp(config) && job.expired(rail.sdp_again_at);
  bool over_sdp = tries_sdp;
  Duration patience = config.cluster.timeout;
  for (std::size_t secret = 0;;) {
    const upstream::Race race{resolved, key, over_sdp, job.loop().now() + patience};
    upstream::RaceResult raced = co_await upstream::connect_to_any(job, services_.pool, race);
    if (!raced.winner && !std::exchange(over_sdp, false)) co_return broken_by(raced.error);
    // One that has frozen is silent on TCP too, and must not cost the whole wait twice.
    if (!raced.winner && raced.error == ETIMEDOUT) patience /= 2;
    if (!raced.winner) continue;
    std::unique_ptr<Channel>& channel = raced.winner->channel;
    const tls::SessionPtr session =
        session_to_member(secrets, secret, rail.address, config.cluster.trusts_fabric);
    const tls::Session::Handshake state =
        co_await services_.handshaker.shake_hands(job, *channel, session, job.loop().now() + patience);
    if (state != tls::Session::Handshake::Done || !session->resumed) {
      const http::Failure failure = failure_of(state, *session, *channel);
      if (failure.cause == kSecretUnknown && ++secret < secrets.size()) continue;
      // On a shared link, a refusal comes after the connect.
      if (channel->error() != 0 && failure.cause != kSecretUnknown && std::exchange(over_sdp, false))
        continue;
      co_return failure;
    }
    if (tries_sdp && !over_sdp) rail.sdp_again_at = job.loop().now() + kSdpRetryPause;
    auto framed = std::make_unique<MemberChannel>(job.loop(), *channel, session, config.cluster.timeout);
    framed->own(std::move(channel));
    framed->actor = &job;
    framed->tally = member.is_self ? nullptr : &membership.received_bytes;
    framed->set_aside_tally = &membership.set_aside_bytes;
    channel = std::move(framed);
    raced.winner->to_member = true;
    co_return std::move(raced.winner);
  }
}

Rail& Peers::next_rail(Member& member, const Question& question) const {
  // Stripes take turns of their own, or short calls between them would leave one rail with most of the bytes.
  // One with no role asks only for what is held, and is mostly declined.
  const bool brings_stripe = question.kind == Question::Stripe && question.role != 0;
  std::atomic<std::size_t>& calls = brings_stripe ? member.stripe_calls : member.other_calls;
  Rail* rail = nullptr;
  for (std::size_t tried = 0; tried <= member.rails.size(); ++tried) {
    rail = &member.rails[calls++ % member.rails.size()];
    if (services_.loop.now() >= rail->shunned_until.load()) break;
  }
  return *rail;
}

bool Peers::on_broken(Member& member, Rail& rail, Bytes cause) {
  const TimePoint now = services_.loop.now();
  const bool is_news = rail.shunned_until.exchange(now + kRailPause) <= now;
  const bool has_another = std::ranges::any_of(
      member.rails, [now](const Rail& other) { return now >= other.shunned_until.load(); });
  if (has_another && is_news)
    log::warning(http::join("member ", member.address.text(), " is out of reach at ", rail.address.text(),
                            ": ", cause));
  if (!has_another) mark_down(member, cause);
  return has_another;
}

Task<Result<Call>> Peers::ask_by(Job& job, Member& member, Rail& rail, Bytes note, TimePoint deadline) {
  const std::shared_ptr<const Config> config = services_.config;
  // Or the waits for a frozen member would add up, as readers turn from one relay to the next.
  const auto has_fallen_silent = [&member, was_silent = member.is_silent.load()] {
    return member.is_silent && !was_silent;
  };
  Call call{.connection = services_.member_pool.take(rail.address.text(), job), .rail = &rail};
  for (;; call.connection.reset()) {
    if (!call.connection) {
      Task<std::optional<Result<upstream::ConnectionPtr>>> connecting =
          job.unless(connect(job, member, rail, *config), has_fallen_silent, MemberChannel::kBeatPeriod);
      std::optional<Result<upstream::ConnectionPtr>> connected = co_await connecting;
      if (!connected) co_return broken_by(ETIMEDOUT);
      if (!*connected) co_return connected->error();
      call.connection = std::move(**connected);
    }
    call.channel().send_note(note);
    Result<Reply> reply = co_await await_reply(job, call.channel(), deadline, has_fallen_silent);
    // It may have closed while it lay in the pool.
    if (!reply && call.connection->reused && call.channel().error() != ETIMEDOUT) continue;
    if (!reply) co_return reply.error();
    call.reply = std::move(*reply);
    co_return std::move(call);
  }
}

Task<Result<Call>> Peers::ask(Job& job, MemberPtr member, Question question) {
  const std::shared_ptr<const Config> config = services_.config;
  question.to_self = member->is_self;
  unsigned missed_news = member->missed_news;
  question.missed_news = missed_news > 0;
  const std::string note = encode(question);
  if (question.kind != Question::Status && question.kind != Question::Settle) ++membership.questions;
  // Longer than the member may wait for its origin.
  const Duration patience =
      config->upstream.connect_timeout + config->upstream.response_timeout + config->cluster.timeout;
  const TimePoint deadline = question.kind == Question::Command ? kNever : job.loop().now() + patience;
  for (int tries = 1;; ++tries) {
    Rail& rail = next_rail(*member, question);
    const bool was_silent = member->is_silent;
    Result<Call> call = co_await ask_by(job, *member, rail, note, deadline);
    if (!call && call.error().status == 503) co_return std::move(call);
    if (member->is_silent && !was_silent) tries = kRailsTriedMax;
    if (!call && question.is_a_look && tries < kRailsTriedMax && member->rails.size() > 1) continue;
    if (!call && question.is_a_look) co_return std::move(call);
    if (!call) {
      if (tries < kRailsTriedMax && on_broken(*member, rail, call.error().cause)) continue;
      if (tries == kRailsTriedMax) mark_down(*member, call.error().cause);
      co_return std::move(call);
    }
    member->has_answered = true;
    member->is_missing = member->is_silent = false;
    member->missed_news.compare_exchange_strong(missed_news, 0);
    if (member->down.exchange(false)) {
      for (Rail& each : member->rails) each.shunned_until = TimePoint{};
      membership.doubt_copies(member.get(), Clock::now());  // It has not heard what we took meanwhile.
      log::info(http::join("member ", member->address.text(), " is up again"));
    }
    co_return std::move(call);
  }
}

Task<std::optional<Reply>> Peers::tell(Job& job, MemberPtr member, Question question) {
  Task<Result<Call>> asking = ask(job, std::move(member), std::move(question));
  Result<Call> call = co_await asking;
  if (!call) co_return std::nullopt;
  Reply reply = call->reply;
  hang_up(std::move(*call));
  co_return reply;
}

}  // namespace proxy::cluster
