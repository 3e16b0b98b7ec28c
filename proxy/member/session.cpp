#include "proxy/member/session.hpp"

#include "proxy/cluster/member_tls.hpp"
#include "proxy/context/members.hpp"
#include "proxy/exchange/send_answer.hpp"
#include "proxy/io/tcp_channel.hpp"
#include "proxy/lookup/answer.hpp"
#include "proxy/lookup/look_up.hpp"
#include "proxy/member/pin_files.hpp"
#include "proxy/member/stripes.hpp"
#include "proxy/permission/permission.hpp"
#include "proxy/rfc9111/conditional.hpp"
#include "proxy/sites/key.hpp"
#include "proxy/upkeep/digest_check.hpp"
#include "proxy/upkeep/discard.hpp"
#include "proxy/upkeep/pin_sync.hpp"
#include "proxy/upkeep/settling.hpp"
#include "proxy/upkeep/uplink_share.hpp"
#include "proxy/upkeep/writes.hpp"

namespace proxy::member {
namespace {

using cluster::MemberChannel;
using cluster::Question;
using cluster::Reply;

class MemberSession final : upstream::InterimSink {
 public:
  MemberSession(const Context& call, Channel& link, const tls::SessionPtr& proof, std::string secret)
      : job_(call.job),
        services_(call.services),
        membership_(services_.peers.membership),
        config_(call.config),
        secret_(std::move(secret)),
        is_near_(access::is_on_this_host(call.caller.client)),
        channel_(job_.loop(), link, proof) {
    channel_.actor = &job_;
  }

  Task<Done> run() {
    for (bool goes_on = true; goes_on;) {
      const std::optional<std::string> note = co_await next_note();
      config_ = services_.config;
      const std::optional<Question> question = note ? cluster::decode_question(*note) : std::nullopt;
      if (!question || std::ranges::count(config_->cluster.secrets, secret_) == 0) break;
      channel_.tally = question->to_self ? nullptr : &membership_.sent_bytes;
      channel_.sends_stripe = question->kind == Question::Stripe && config_->cluster.trusts_fabric;
      channel_.set_busy(true);
      goes_on = co_await answer(*question);
      channel_.set_busy(false);
    }
    co_return Done{};
  }

 private:
  // Unset once the connection should end. The caller closes an idle one first.
  Task<std::optional<std::string>> next_note() {
    const TimePoint deadline = job_.loop().now() + (3 * config_->cluster.timeout);
    for (channel_.flush(); !channel_.has_note(); channel_.flush()) {
      if (channel_.has_input() || job_.expired(deadline) || (services_.draining && channel_.flush()))
        co_return std::nullopt;
      co_await job_.wait(next_multiple(job_.loop().now(), MemberChannel::kBeatPeriod));
    }
    co_return services_.draining ? std::nullopt : channel_.take_note();
  }

  // False if the connection is of no more use.
  Task<bool> answer(const Question& question) {
    if (question.missed_news) membership_.doubt_copies(nullptr, Clock::now());
    if (question.kind == Question::Object || question.kind == Question::Holding)
      membership_.copies.note_holder(question.key, Clock::now());
    if (question.kind == Question::Holding) {
      say({Reply::Follows});
    } else if (question.kind == Question::Status) {
      const cluster::RosterPtr roster = membership_.roster();
      if (const cluster::MemberPtr caller = caller_of(question); caller && caller->seems_down())
        services_.peers.probe(caller);
      say({.kind = Reply::Follows,
           .sent_bytes = membership_.sent_bytes,
           .received_bytes = membership_.received_bytes,
           .roster_digest = roster ? roster->digest() : 0,
           .pins_digest = upkeep::digest_of_pins(services_.pins)});
    } else if (question.kind == Question::PinFile) {
      co_return co_await send_pin_file(context_, question, channel_);
    } else if (question.kind == Question::PinNews) {
      if (const cluster::MemberPtr caller = caller_of(question))
        co_await upkeep::learn_pins(job_, services_, caller);
      say({Reply::Follows});
    } else if (question.kind == Question::Forget) {
      co_await upkeep::tell_holders(job_, services_, question);
      say({Reply::Follows});
    } else if (question.kind == Question::Discard) {
      upkeep::take_news(services_, question);
      say({Reply::Follows});
    } else if (question.kind == Question::Settle) {
      say(upkeep::take_settlement(services_, question));
    } else if (question.kind == Question::Pay) {
      say(upkeep::take_payment(services_, question));
    } else if (question.kind == Question::Pause) {
      const TimePoint now = job_.loop().now();
      services_.grants.pause(question.key,
                             now + Milliseconds(std::min<std::uint64_t>(question.known_ms, 60'000)), now);
      say({Reply::Follows});
    } else if (question.kind == Question::Drop) {
      co_await upkeep::drop_version_here(job_, services_, question.key, question.validator);
      say({Reply::Follows});
    } else if (question.kind == Question::MayHash || question.kind == Question::Hashed) {
      say(upkeep::keep_ledger(services_, question));
    } else if (question.kind == Question::Command) {
      co_return co_await run_command(question.text);
    } else if (question.kind != Question::Object && question.kind != Question::Stripe &&
               question.kind != Question::Lifeline && question.kind != Question::Shared) {
      decline(channel_, "this release does not know the question");
    } else if (!take_request(question)) {
      decline(channel_, "its config treats that request otherwise");
    } else if (question.kind == Question::Object) {
      co_return co_await send_object(false);
    } else if (question.kind == Question::Shared) {
      co_await wait_for_equals(question);
      co_return co_await send_object(true);
    } else {
      co_return co_await send_stripe(context_, question, channel_);
    }
    co_return true;
  }

  [[nodiscard]] cluster::MemberPtr caller_of(const Question& question) const {
    const cluster::RosterPtr roster = membership_.roster();
    const auto address = Address::parse(question.home);
    return roster && address ? roster->find(*address) : nullptr;
  }

  void say(const Reply& reply) { channel_.send_note(cluster::encode(reply)); }

  // The rules have been applied where the client came in. Only our own way to the origin is left to check.
  bool take_request(const Question& question) {
    using Login = access::Logins::Login;
    request_.clear();
    request_.gather(question.text);
    const auto client = Address::parse(question.client);
    if (!client || !request_.complete() || request_.parse() || request_.parse_url() ||
        !(request_.is_get() || (request_.is_head() && question.kind == Question::Shared)))
      return false;
    sites::choose_key(context_.site(), request_);
    const auto login = std::make_shared<Login>();
    login->state = Login::State::Valid;
    login->user = question.user;
    using Relay = access::Caller::Relay;
    caller_ = {&config_->access,
               &request_,
               *client,
               login,
               is_near_ ? Relay::FromThisHost : Relay::FromAnotherHost,
               question.account,
               question.usage_name};
    trail_ = {};
    return request_.key() == question.key && lookup::is_for_the_cache(context_) &&
           !request_.logs_in_connection();
  }

  // Only a question that began after a request came may answer it. So a crowd's requests are gathered first.
  Task<Done> wait_for_equals(const Question& question) {
    constexpr Duration kGatheringTime = Milliseconds(500);
    const TimePoint now = job_.loop().now();
    if (!lookup::names_a_hash(context_) &&
        membership_.crowds.note_reader(permission::grant_key(request_), question.reader, false, now))
      co_await job_.sleep_until(next_multiple(now, kGatheringTime));
    co_return Done{};
  }

  [[nodiscard]] bool has_large_body(const lookup::Answer& answer) const {
    const auto length =
        answer.stored.entry ? answer.stored.entry->body->length() : answer.fetch->response().declared_length;
    return request_.is_get() && length > cluster::kSmallObjectBytesMax;
  }

  Task<bool> send_object(bool only_if_small) {
    const upstream::Order order{
        .request = request_, .caller = caller_, .progress = trail_.fetch, .interim = this};
    Result<lookup::Answer> answer = co_await lookup::answer_through_cache(context_, *this);
    if (answer && only_if_small && has_large_body(*answer)) {
      decline(channel_, "it is too large to pass on");
      co_return true;
    }
    if (answer && !is_left_to_stripes(*answer))
      answer = co_await lookup::secure_answer(context_, std::move(*answer), order);
    if (!answer) {
      const http::Failure failure = answer.error();
      say({failure.kind == "http_response_timeout" ? Reply::TimedOut : Reply::Declined, failure.cause});
      co_return true;
    }
    const store::EntryPtr& entry = answer->stored.entry;
    const std::optional<Destination> origin = entry ? entry->origin : answer->fetch->origin();
    const bool head_only = is_left_to_stripes(*answer);
    say({.kind = head_only ? Reply::HeadOnly : Reply::Follows,
         .origin = origin ? origin->address.text() : "",
         .origin_name = origin ? origin->full_name : "",
         .covers_outage = trail_.fetch.is_cut_off});
    if (head_only) {
      channel_.send({http::join(entry->head(), answer->own_fields, "Age: ", entry->age(job_.loop().unix_ms()),
                                "\r\nContent-Length: ", entry->body->length().value_or(0), "\r\n\r\n")});
      co_return true;
    }
    TextBody no_body("");
    exchange::ReplyWriter reply(job_, services_, request_);
    reply.begin(channel_, *config_);
    reply.expect_body(no_body);
    Task<bool> sending = entry ? exchange::send_stored(context_, *answer, reply)
                               : exchange::send_forwarded(context_, *answer->fetch, reply);
    const bool whole = co_await sending;
    co_return whole&& reply.keeps_alive();
  }

  [[nodiscard]] bool is_left_to_stripes(const lookup::Answer& answer) const {
    const store::EntryPtr& entry = answer.stored.entry;
    return entry && !answer.own_head && is_striped(*entry->body) &&
           !rfc9111::is_not_modified(request_, entry->response);
  }

  // The reply's cause is the command's last line.
  Task<bool> run_command(const std::string& line) {
    TcpChannel control(job_.loop(), membership_.open_control());
    control.actor = &job_;
    control.send({line});
    std::string lines;
    for (control.flush(); !control.at_end() && !control.read_failed(); control.flush()) {
      if (channel_.has_input()) co_return false;  // It has hung up, which cancels the command.
      const Buffer buffer = job_.loop().scratch();
      const std::size_t count = control.read(buffer);
      lines.append(buffer.data(), count);
      if (lines.size() > 1) lines.erase(0, lines.rfind('\n', lines.size() - 2) + 1);
      co_await job_.wait_unless(control.has_input(), kNever);
    }
    say({Reply::Follows, lines});
    co_return true;
  }

  bool has_room_for_interim() override { return true; }
  void send_interim(const http::Response& /*response*/) override {}

  Job& job_;
  Services& services_;
  cluster::Membership& membership_;
  std::shared_ptr<const Config> config_;
  std::string secret_;
  bool is_near_;
  MemberChannel channel_;
  http::Request request_;
  access::Caller caller_;
  Trail trail_;
  const Context context_{job_, services_, config_, request_, caller_, trail_};
};

}  // namespace

Task<Done> serve(const Context& call, Channel& client) {
  using State = tls::Session::Handshake;
  const auto callee = std::make_shared<cluster::Callee>();
  callee->secrets = call.config->cluster.secrets;
  callee->trusts_fabric = call.config->cluster.trusts_fabric;
  callee->is_own_address = [config = call.config](const Address& called) {
    return cluster::is_ours(*config, called);
  };
  const tls::SessionPtr proof = cluster::session_from_member(callee);
  const TimePoint deadline = call.job.loop().now() + (3 * call.config->cluster.timeout);
  const State state =
      co_await call.services.upstream.handshaker.shake_hands(call.job, client, proof, deadline);
  if (state != State::Done || !proof->resumed) {
    if (state != State::Failed || !callee->caller_retries) ++call.services.peers.membership.strangers;
    co_return Done{};
  }
  MemberSession session(call, client, proof, callee->secret);
  co_return co_await session.run();
}

}  // namespace proxy::member
