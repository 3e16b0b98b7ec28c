#include "proxy/exchange/authorize.hpp"

namespace proxy::exchange {

using access::Verdict;

bool has_password_to_check(const access::Caller& caller) {
  if (!caller.policy->has_password_file || !caller.request->has(http::Name::ProxyAuthorization)) return false;
  const Verdict::Kind verdict = caller.verdict().kind;
  return verdict == Verdict::NeedsUser || verdict == Verdict::NeedsAddress ||
         (verdict == Verdict::Allow && caller.policy->names_domains_with_users());
}

Task<Result<LoginPtr>> check_password(const Context& context, Channel& client) {
  using State = access::Logins::Login::State;
  const auto login = context.services.logins.find(context.config->access,
                                                  context.request.get(http::Name::ProxyAuthorization));
  Waiter waiter(context.job, login->settled);
  const auto leave = [](std::atomic<int>* audience) { --*audience; };
  std::unique_ptr<std::atomic<int>, decltype(leave)> seat(&login->audience);
  while (!waiter.holds([&login] { return login->state != State::Checking; })) {
    if (client.peer_finished() || client.error() != 0) seat.reset();
    co_await context.job.wait(kNever);
  }
  if (login->state == State::Busy)
    co_return http::denied("too many passwords are waiting to be checked; try again", 503);
  co_return LoginPtr(login);
}

Task<Result<>> authorize(const Context& context) {
  const Verdict verdict = context.caller.verdict();
  if (verdict.kind == Verdict::Allow) co_return Result<>{};
  if (verdict.kind != Verdict::NeedsAddress) co_return context.caller.denial(verdict);
  const http::Url& url = context.request.url;
  Result<upstream::Resolved> resolved =
      co_await context.services.upstream.resolver.resolve(context.job, url.dns_name, url.port);
  if (!resolved) co_return resolved.error();
  co_return context.caller.keep_permitted(resolved->addresses, resolved->full_name);
}

}  // namespace proxy::exchange
