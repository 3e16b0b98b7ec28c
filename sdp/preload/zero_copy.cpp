#include "sdp/preload/zero_copy.hpp"

namespace sdp::preload {
namespace {
constexpr auto kCancelPatience = std::chrono::seconds(1);
// A socket that is closed or bridged no longer hears from its stream.
constexpr auto kCancelCheck = std::chrono::milliseconds(1);
}  // namespace

int await_advert(Socket& socket, Advert& advert, const Wait& how) {
  const auto revoke = [](Advert* open) {
    if (Runtime::running() != nullptr) open->revoke();
  };
  const std::unique_ptr<Advert, decltype(revoke)> even_if_the_thread_is_cancelled(&advert, revoke);
  Runtime& runtime = *Runtime::running();
  const int error = runtime.wait(how, [&] {
    Runtime::watch(socket);
    return advert.ended() || (socket.readiness() & (POLLNVAL | POLLHUP)) != 0;
  });
  if (Runtime::running() == &runtime) advert.cancel();
  for (const TimePoint limit = Clock::now() + kCancelPatience; !advert.ended() && Clock::now() < limit;) {
    runtime.wait({.deadline = Clock::now() + kCancelCheck}, [&] { return advert.ended(); });
  }
  return error;
}

}  // namespace sdp::preload
