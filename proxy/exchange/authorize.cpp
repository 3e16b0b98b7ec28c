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

bool needs_lookup_first(const access::Caller& caller) {
  const access::Policy& policy = *caller.policy;
  if (!policy.squid_dns_rules) return false;
  return caller.request->url.literal ? policy.rules_use_names
                                     : caller.verdict().kind == Verdict::NeedsAddress;
}

Task<Done> look_up_first(const Context& context, access::Caller& caller) {
  const http::Url& url = context.request.url;
  upstream::Resolver& resolver = context.services.upstream.resolver;
  if (url.literal) {
    const std::string name = co_await resolver.name_of(context.job, *url.literal);
    caller.reverse_name = name.empty() ? "none" : name;
  } else {
    const Result<upstream::Resolved> resolved =
        co_await resolver.resolve(context.job, url.dns_name, url.port);
    // A server that is silent does not say that there is no address.
    caller.has_no_address = !resolved && resolved.error().status != 504;
  }
  co_return Done{};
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
