#include "proxy/upstream/race.hpp"

#include <cerrno>

#include "proxy/io/sdp_channel.hpp"
#include "proxy/io/tcp_channel.hpp"

namespace proxy::upstream {
namespace {

constexpr auto kHeadStart = std::chrono::milliseconds(250);

ConnectionPtr start(Job& job, Pool& pool, const Race& race, const Address& address) {
  Loop& loop = job.loop();
  std::unique_ptr<Channel> channel;
  if (race.over_sdp) {
    channel = std::make_unique<SdpChannel>(loop, loop.engine().connect({address}));
  } else {
    channel = TcpChannel::connect(loop, address);
    if (channel->error() == EMFILE && pool.drop_oldest()) channel = TcpChannel::connect(loop, address);
  }
  channel->actor = &job;
  return std::make_unique<Connection>(loop, std::move(channel), Destination{address, race.resolved.full_name},
                                      race.pool_key);
}

}  // namespace

Task<RaceResult> connect_to_any(Job& job, Pool& pool, const Race& race) {
  const std::vector<Address>& addresses = race.resolved.addresses;
  std::vector<ConnectionPtr> running;
  auto next = addresses.begin();
  TimePoint next_start;
  for (int error = 0;;) {
    for (ConnectionPtr& attempt : running) {
      if (attempt->channel->connected()) co_return RaceResult{.winner = std::move(attempt)};
      if (attempt->channel->error() == 0) continue;
      error = attempt->channel->error();
      attempt.reset();
      next_start = {};
    }
    std::erase(running, nullptr);
    const bool more = next != addresses.end();
    if (running.empty() && !more) co_return RaceResult{.error = error};
    if (job.expired(race.deadline) || (race.watch != nullptr && race.watch->gives_up()))
      co_return RaceResult{.error = ETIMEDOUT};
    if (more && job.expired(next_start)) {
      running.push_back(start(job, pool, race, *next++));
      next_start = job.loop().now() + kHeadStart;
      continue;
    }
    const TimePoint next_look = race.watch != nullptr ? race.watch->next_look() : kNever;
    const TimePoint until = std::min({race.deadline, more ? next_start : kNever, next_look});
    co_await job.wait(until);
  }
}

}  // namespace proxy::upstream
