#include "proxy/tls/handshake.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "proxy/io/notifier.hpp"

namespace proxy::tls {

using State = Session::Handshake;

Handshaker::Handshaker(unsigned threads) : thread_count_(threads) {}
Handshaker::~Handshaker() { stop(); }

void Handshaker::stop() {
  if (!threads_) return;
  threads_->stop();
  threads_->join();
}

Task<bool> Handshaker::step(Job& job, SessionPtr session, TimePoint deadline) {
  struct Step {
    SessionPtr session;
    std::atomic<bool> done{false};
    Notifier on_done;
  };
  const auto step = std::make_shared<Step>();
  step->session = std::move(session);
  std::call_once(started_, [this] { threads_ = std::make_unique<boost::asio::thread_pool>(thread_count_); });
  boost::asio::post(*threads_, [unless_abandoned = std::weak_ptr(step)] {
    const auto wanted = unless_abandoned.lock();
    if (!wanted) return;
    wanted->session->step();
    wanted->session.reset();
    wanted->done = true;
    wanted->on_done.notify();
  });
  Waiter waiter(job, step->on_done);
  while (!waiter.holds([&step] { return step->done.load(); })) {
    if (job.expired(deadline)) co_return false;
    co_await job.wait(deadline);
  }
  co_return true;
}

Task<State> Handshaker::shake_hands(Job& job, Channel& peer, SessionPtr session, TimePoint deadline) {
  for (bool has_news = true;;) {
    if (has_news) {
      const bool in_time = co_await step(job, session, deadline);
      if (!in_time) co_return State::NeedsInput;
      peer.send({std::exchange(session->output, {})});
      if (session->state != State::NeedsInput) co_return session->state;
    }
    peer.flush();
    const Buffer room = job.loop().scratch().first(2 * Channel::kReadBytes);
    const std::size_t count = peer.read(room);
    session->input.append(room.data(), count);
    has_news = count > 0;
    const bool too_long = session->input.size() > kBytesMax;
    if (too_long || (!has_news && (peer.at_end() || peer.read_failed()))) {
      session->problem = too_long ? "it is longer than 128 KiB" : "the connection ended";
      co_return State::Failed;
    }
    if (job.expired(deadline)) co_return State::NeedsInput;
    if (!has_news) co_await job.wait(deadline);
  }
}

}  // namespace proxy::tls
