#include "proxy/access/logins.hpp"

namespace proxy::access {

std::shared_ptr<Logins::Login> Logins::find(const Policy& policy, Bytes authorization) {
  constexpr std::size_t kKnownMax = 16384;
  if (const auto found = known_.find(authorization); found != known_.end()) return found->second;
  auto login = std::make_shared<Login>();
  auto credentials = parse_basic(authorization);
  if (!credentials || policy.password_hashes.empty()) {
    login->state = Login::State::Invalid;
    return login;
  }
  // An unknown user is checked against someone else's hash, so that the time taken gives no names away.
  const auto entry = policy.password_hashes.find(credentials->user);
  const bool known = entry != policy.password_hashes.end();
  const std::string& hash = (known ? entry : policy.password_hashes.begin())->second;
  login->user = credentials->user;
  const bool queued =
      checker_.check(std::move(credentials->password), hash, [&loop = loop_, login, known](bool valid) {
        loop.post([login, accepted = valid && known] {
          login->state = accepted ? Login::State::Valid : Login::State::Invalid;
          login->settled.notify();
        });
      });
  if (!queued) {
    login->state = Login::State::Busy;
    return login;
  }
  if (known_.size() >= kKnownMax) known_.clear();
  known_.emplace(authorization, login);
  return login;
}

}  // namespace proxy::access
