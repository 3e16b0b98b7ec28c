#pragma once

#include "proxy/context/context.hpp"

namespace proxy::exchange {

using LoginPtr = std::shared_ptr<const access::Logins::Login>;

// The request has a password, and the rules could care. Checking one is slow, so it is done only then.
bool has_password_to_check(const access::Caller& caller);
// The login may be a wrong one, which is for the rules to judge.
Task<Result<LoginPtr>> check_password(const Context& context, Channel& client);
Task<Result<>> authorize(const Context& context);

// Under access.squid_dns_rules, the rules may need an address's name, or to know that a name has no address.
bool needs_lookup_first(const access::Caller& caller);
Task<Done> look_up_first(const Context& context, access::Caller& caller);

}  // namespace proxy::exchange
