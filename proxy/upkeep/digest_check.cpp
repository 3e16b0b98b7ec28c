#include "proxy/upkeep/digest_check.hpp"

#include "proxy/context/members.hpp"
#include "proxy/io/errand.hpp"
#include "proxy/sites/key.hpp"
#include "proxy/upkeep/discard.hpp"

namespace proxy::upkeep {
namespace {

using cluster::Question;
using cluster::Reply;
using Digest = store::Body::Digest;

// For each worker. An object that finds no place is checked at a later use.
constexpr std::size_t kDigestChecksMax = 256;
constexpr Duration kFirstTurnPause = Milliseconds(100);
constexpr Duration kTurnPauseMax = std::chrono::seconds(20);

class DigestCheck final : public Errand {
 public:
  DigestCheck(const Context& context, store::EntryPtr entry, std::string wanted)
      : Errand(context.job.loop()),
        services_(context.services),
        entry_(std::move(entry)),
        body_(*entry_->body),
        wanted_(std::move(wanted)),
        is_protected_(context.request.is_protected) {
    ++services_.digests.running;
  }
  ~DigestCheck() override {
    cancel();
    --services_.digests.running;
    if (body_.digest == Digest::Checking) body_.digest = Digest::Unchecked;
  }

  void begin() { launch(services_.jobs, run()); }

 private:
  Task<Done> run() {
    unsigned turn = co_await tell_home(Question::MayHash);
    for (Duration pause = kFirstTurnPause; turn == Reply::Wait; pause = std::min(2 * pause, kTurnPauseMax)) {
      co_await sleep_until(loop().now() + pause);
      if (!services_.cache.holds(body_)) co_return Done{};
      turn = co_await tell_home(Question::MayHash);
    }
    if (turn == Reply::Matched) {
      note_match();
      co_return Done{};
    }
    const std::optional<std::string> found = co_await services_.hasher.sha256_of(*this, body_);
    if (found == wanted_) {
      note_match();
      ++services_.digests.matched;
      co_await tell_home(Question::Hashed);
    } else if (found) {
      co_await discard();
      ++services_.digests.mismatched;
    }
    co_return Done{};
  }

  // A small object is hashed wherever it lands, which costs less than asking.
  Task<unsigned> tell_home(Question::Kind kind) {
    const cluster::RosterPtr roster = is_striped(body_) ? services_.peers.membership.roster() : nullptr;
    if (!roster) co_return Reply::Follows;
    const Question question{.kind = kind,
                            .key = key_,
                            .validator = std::string(body_.validator()),
                            .length = body_.length().value_or(0)};
    const cluster::MemberPtr home = home_among(services_, *roster, key_);
    if (!home) co_return keep_ledger(services_, question).kind;
    Task<std::optional<Reply>> telling = services_.peers.tell(*this, home, question);
    const std::optional<Reply> reply = co_await telling;
    co_return reply.value_or(Reply{}).kind;
  }

  void note_match() {
    body_.digest = Digest::Matched;
    services_.cache.save(body_);
  }

  Task<Done> discard() {
    if (services_.wrong_digests.allows(loop().now()))
      log::warning(
          http::join(http::excerpt(key_), " does not have the SHA-256 that it names, so it is removed"));
    // A good one may have taken its place by now.
    const bool is_held = services_.cache.holds(body_);
    services_.cache.remove(body_);
    // The home of a small copy finds out for itself, and a small protected object is nowhere else.
    const cluster::RosterPtr roster = services_.peers.membership.roster();
    if (!is_held || !roster ||
        (!is_striped(body_) && (is_protected_ || home_among(services_, *roster, key_))))
      co_return Done{};
    services_.peers.membership.hashes.forget(key_);
    co_await discard_elsewhere(*this, services_, key_);
    co_return Done{};
  }

  Services& services_;
  store::EntryPtr entry_;
  store::Body& body_;
  const std::string& key_ = body_.key().name;
  std::string wanted_;
  bool is_protected_;
};

}  // namespace

void check_digest(const Context& context, const store::EntryPtr& entry) {
  const http::Request& request = context.request;
  store::Body& body = *entry->body;
  if (!request.is_immutable || body.digest != Digest::Unchecked) return;
  std::string wanted = sites::sha256_in_path(context.site_rules(), request.url);
  // The name is of the content without any coding.
  if (wanted.empty() || entry->response.status != 200 || entry->response.combined("content-encoding") ||
      !body.is_whole() || context.services.digests.running >= kDigestChecksMax ||
      !context.services.cache.holds(body) || body.key().name != request.key())
    return;
  if (Digest unchecked = Digest::Unchecked; body.digest.compare_exchange_strong(unchecked, Digest::Checking))
    (new DigestCheck(context, entry, std::move(wanted)))->begin();
}

Reply keep_ledger(Services& services, const Question& question) {
  using Turn = cluster::HashLedger::Turn;
  cluster::HashLedger& ledger = services.peers.membership.hashes;
  const TimePoint now = services.loop.now();
  if (question.kind == Question::Hashed)
    ledger.note_match(question.key, question.validator, question.length, now);
  const Turn turn = ledger.ask(question.key, question.validator, question.length, now);
  return {turn == Turn::Yours ? Reply::Follows : turn == Turn::Wait ? Reply::Wait : Reply::Matched};
}

}  // namespace proxy::upkeep
