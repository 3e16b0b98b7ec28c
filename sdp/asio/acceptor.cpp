#include "sdp/asio/acceptor.hpp"

#include "sdp/asio/completion.hpp"

namespace sdp::asio {

Acceptor::Acceptor(Driver& driver, const Address& address) : driver_(driver) {
  errno = EINVAL;
  for (const Transport transport : {Transport::Verbs, Transport::Local}) {
    auto listener = address.port != 0 ? listen(transport, {address}) : nullptr;
    if (!listener) continue;
    listener->start(driver.poller(), [this](std::unique_ptr<LinkRequest> request) {
      driver_.engine().accept(std::move(request), *this);
    });
    listeners_.push_back(std::move(listener));
  }
  if (listeners_.empty())
    throw boost::system::system_error(errno, boost::system::system_category(), "listen on " + address.text());
}

Acceptor::~Acceptor() {
  driver_.engine().stop_accepting(*this);
  complete(driver_, on_accept_, ErrorCode(boost::asio::error::operation_aborted));
  driver_.schedule();
}

void Acceptor::start_accept(Stream& stream, boost::asio::any_completion_handler<void(ErrorCode)> handler) {
  target_ = &stream;
  on_accept_.swap(handler);
  driver_.on_operation_started();
  hand_over();
}

void Acceptor::accept(StreamPtr stream) {
  if (waiting_.size() >= kBacklog) return stream->refuse();
  waiting_.push_back(std::move(stream));
  hand_over();
}

void Acceptor::hand_over() {
  if (!on_accept_ || waiting_.empty()) return;
  *target_ = Stream(driver_, std::move(waiting_.front()));
  waiting_.pop_front();
  complete(driver_, on_accept_, ErrorCode{});
}

}  // namespace sdp::asio
