#include "proxy/server/admission.hpp"

#include "proxy/http/text.hpp"
#include "proxy/io/channel.hpp"

namespace proxy {

std::optional<Refusal> Admission::enter(const Config& config, const Address& client, bool by_client) {
  if (!budget_.reserve(Channel::kReservedBytes)) return Refusal::Budget;
  const bool fits = open_++ < config.server.connections_max;
  if (fits && (!by_client || enter_client(client, config.server.connections_per_client_max)))
    return std::nullopt;
  leave(client, false);
  return fits ? Refusal::PerClientMax : Refusal::ConnectionsMax;
}

bool Admission::enter_client(const Address& client, std::size_t limit) {
  const std::scoped_lock lock(mutex_);
  std::size_t& count = by_client_[client.ip];
  if (count >= limit) return false;
  ++count;
  return true;
}

void Admission::leave(const Address& client, bool by_client) {
  --open_;
  budget_.release(Channel::kReservedBytes);
  if (!by_client) return;
  const std::scoped_lock lock(mutex_);
  if (--by_client_[client.ip] == 0) by_client_.erase(client.ip);
}

void Admission::log_refusal(Transport transport, Refusal reason, TimePoint now) {
  const auto index = static_cast<std::size_t>(reason);
  if (throttles_[index].allows(now))
    log::warning(http::join("refused a ", name_of(transport), " connection: ", kRefusals[index].advice));
}

}  // namespace proxy
