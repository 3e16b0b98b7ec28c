#include "proxy/lookup/home.hpp"

#include "proxy/context/members.hpp"
#include "proxy/rfc9111/version.hpp"

namespace proxy::lookup {
namespace {

using cluster::Reply;

constexpr int kHomesTriedMax = 2;

// Null if it is this member.
cluster::MemberPtr home_of(const Context& context) {
  const cluster::RosterPtr roster = roster_for(context, context.request.url);
  return roster ? home_among(context.services, *roster, context.request.key()) : nullptr;
}

// Null if this client may not have it, or it is of no use.
Task<upstream::FetchPtr> take_home_reply(const Context& context, const upstream::Order& order,
                                         cluster::Call call, std::int64_t requested_ms) {
  const bool covers_outage = call.reply.covers_outage;
  upstream::Fetch::Relayed relayed{requested_ms, std::nullopt, call.reply.kind == Reply::HeadOnly};
  if (const auto address = Address::parse(call.reply.origin))
    relayed.origin = Destination{*address, call.reply.origin_name};
  if (relayed.origin && !context.caller.may_reach(*relayed.origin)) co_return nullptr;
  Result<upstream::FetchPtr> fetch =
      co_await upstream::Fetch::take_relayed(context.job, context.services.upstream, context.config, order,
                                             std::move(call.connection), std::move(relayed));
  if (!fetch) co_return nullptr;
  const http::Response& response = (*fetch)->response();
  const bool names_a_version =
      response.status == 200 && response.declared_length > 0 && !rfc9111::strong_validator(response).empty();
  order.progress.is_cut_off = covers_outage;
  if ((*fetch)->is_head_only() && !names_a_version) co_return nullptr;
  co_return std::move(*fetch);
}

}  // namespace

bool has_home_elsewhere(const Context& context, const rfc9111::Directives& asked) {
  const http::Request& request = context.request;
  // A reply to these is rarely anyone else's business.
  const auto is_personal = [&request] { return request.has_login() || request.has(http::Name::Cookie); };
  return !context.caller.is_relayed() && request.is_get() && !asked.no_store && home_of(context) &&
         !is_personal();
}

Task<Result<upstream::FetchPtr>> fetch_by_home(const Context& context, const upstream::Order& order) {
  for (int tries = 0; tries < kHomesTriedMax; ++tries) {
    const cluster::MemberPtr home = home_of(context);
    if (!home) break;
    const std::int64_t requested_ms = context.job.loop().unix_ms();
    Task<Result<cluster::Call>> asking = context.services.peers.ask(
        context.job, home, question_about(cluster::Question::Object, order, *context.config));
    Result<cluster::Call> call = co_await asking;
    if (!call) continue;
    if (call->reply.kind != Reply::Follows && call->reply.kind != Reply::HeadOnly) {
      const Reply reply = call->reply;
      context.services.peers.hang_up(std::move(*call));
      if (reply.kind == Reply::TimedOut) co_return http::Failure{504, "http_response_timeout", reply.cause};
      break;
    }
    Task<upstream::FetchPtr> taking = take_home_reply(context, order, std::move(*call), requested_ms);
    if (upstream::FetchPtr fetch = co_await taking) co_return std::move(fetch);
    break;
  }
  co_return co_await upstream::Fetch::start(context.job, context.services.upstream, context.config, order);
}

Task<upstream::FetchPtr> fetch_shared_reply(const Context& context, cluster::MemberPtr home,
                                            const upstream::Order& order) {
  const std::int64_t requested_ms = context.job.loop().unix_ms();
  cluster::Question question = question_about(cluster::Question::Shared, order, *context.config);
  if (const cluster::RosterPtr roster = context.services.peers.membership.roster(); roster && roster->self)
    question.reader = roster->ids[*roster->self];
  Task<Result<cluster::Call>> asking =
      context.services.peers.ask(context.job, std::move(home), std::move(question));
  Result<cluster::Call> call = co_await asking;
  if (!call || call->reply.kind != Reply::Follows) co_return nullptr;
  Task<upstream::FetchPtr> taking = take_home_reply(context, order, std::move(*call), requested_ms);
  co_return co_await taking;
}

}  // namespace proxy::lookup
