#pragma once

#include "proxy/exchange/context.hpp"

namespace proxy::exchange {

using LoginPtr = std::shared_ptr<const access::Logins::Login>;

// The request has a password, and the rules could care. Checking one is slow, so it is done only then.
bool has_password_to_check(const access::Caller& caller);
// The login may be a wrong one, which is for the rules to judge.
Task<Result<LoginPtr>> check_password(const Context& context, Channel& client);
Task<Result<>> authorize(const Context& context);

}  // namespace proxy::exchange
