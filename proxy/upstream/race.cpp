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
  return std::make_unique<Connection>(loop, std::move(channel), address, race.pool_key);
}

}  // namespace

Task connect_to_any(Job& job, Pool& pool, Race& race) {
  std::vector<ConnectionPtr> running;
  auto next = race.addresses.begin();
  TimePoint next_start;
  for (;;) {
    for (ConnectionPtr& attempt : running) {
      if (attempt->channel->connected()) {
        race.winner = std::move(attempt);
        co_return true;
      }
      if (attempt->channel->error() == 0) continue;
      race.error = attempt->channel->error();
      attempt.reset();
      next_start = {};
    }
    std::erase(running, nullptr);
    const bool more = next != race.addresses.end();
    if (running.empty() && !more) co_return false;
    if (job.expired(race.deadline)) {
      race.error = ETIMEDOUT;
      co_return false;
    }
    if (more && job.expired(next_start)) {
      running.push_back(start(job, pool, race, *next++));
      next_start = job.loop().now() + kHeadStart;
    } else {
      co_await job.wait(more ? std::min(next_start, race.deadline) : race.deadline);
    }
  }
}

}  // namespace proxy::upstream
