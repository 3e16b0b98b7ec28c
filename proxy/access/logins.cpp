#include "proxy/access/logins.hpp"

#include "proxy/http/text.hpp"

namespace proxy::access {
namespace {

using State = Logins::Login::State;

Bytes hash_of(const Policy& policy, Bytes user) {
  const auto entry = policy.password_hashes.find(user);
  return entry == policy.password_hashes.end() ? Bytes{} : Bytes(entry->second);
}

bool still_holds(const Logins::Login& login, const Policy& policy) {
  return login.state != State::Busy && login.in_lower_case == policy.lower_case_user_names &&
         login.hash == hash_of(policy, login.user);
}

}  // namespace

std::shared_ptr<Logins::Login> Logins::find(const Policy& policy, Bytes authorization) {
  const auto found = known_.find(authorization);
  const bool is_known = found != known_.end() && still_holds(*found->second, policy);
  auto login = is_known ? found->second : std::make_shared<Login>();
  ++login->audience;
  if (is_known) return login;
  auto credentials = parse_basic(authorization);
  if (!credentials || policy.password_hashes.empty()) {
    login->state = State::Invalid;
    return login;
  }
  login->in_lower_case = policy.lower_case_user_names;
  login->user = login->in_lower_case ? http::lowered(credentials->user) : credentials->user;
  login->hash = hash_of(policy, login->user);
  start_check(policy, std::move(credentials->password), login);
  make_room();
  known_.insert_or_assign(std::string(authorization), login);
  return login;
}

void Logins::start_check(const Policy& policy, std::string password, const std::shared_ptr<Login>& login) {
  using Outcome = PasswordChecker::Outcome;
  const auto done = [&loop = loop_, login](Outcome outcome) {
    loop.post([login, outcome] {
      const bool accepted = outcome == Outcome::Right && !login->hash.empty();
      login->state = outcome == Outcome::NotChecked ? State::Busy : accepted ? State::Valid : State::Invalid;
      login->settled.notify();
    });
  };
  // An unknown user is checked against someone else's hash, so that the time taken gives no names away.
  const std::string& hash = login->hash.empty() ? policy.password_hashes.begin()->second : login->hash;
  if (!checker_.check({std::move(password), hash, {login, &login->audience}, done}))
    login->state = State::Busy;
}

// Wrong passwords go first, so that a flood of them logs nobody out.
void Logins::make_room() {
  constexpr std::size_t kKnownMax = 16384;
  if (known_.size() < kKnownMax) return;
  std::erase_if(known_, [](const auto& entry) { return entry.second->state != State::Valid; });
  if (known_.size() > kKnownMax * 3 / 4) known_.clear();
}

}  // namespace proxy::access
