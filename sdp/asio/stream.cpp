#include "sdp/asio/stream.hpp"

#include "sdp/asio/completion.hpp"

namespace sdp::asio {

class Stream::State final : sdp::Stream::Observer, Pinned {
 public:
  explicit State(Driver& driver) : driver_(driver) {}
  ~State() { adopt(nullptr); }

  void adopt(StreamPtr opened) {
    const ErrorCode aborted = boost::asio::error::operation_aborted;
    complete(driver_, on_connect, aborted);
    complete(driver_, on_read, aborted, kNothing);
    complete(driver_, on_write, aborted, kNothing);
    stream = std::move(opened);
    shut_down = false;
    if (stream) stream->observe(this);
    driver_.schedule();
  }

  void start() {
    driver_.on_operation_started();
    on_stream_events(0);
  }

  StreamPtr stream;
  boost::asio::any_completion_handler<void(ErrorCode)> on_connect;
  Handler on_read;
  Handler on_write;
  Vector into;
  Vector from;
  bool shut_down = false;

 private:
  static constexpr std::size_t kNothing = 0;

  void on_stream_events(unsigned /*events*/) override {
    const ErrorCode error(stream ? stream->error() : ENOTCONN, boost::system::system_category());
    if (error || stream->connected()) complete(driver_, on_connect, error);
    if (on_read) read(error);
    if (on_write) write(shut_down ? ErrorCode(boost::asio::error::broken_pipe) : error);
  }

  void read(const ErrorCode& error) {
    if (!stream) return complete(driver_, on_read, error, kNothing);
    std::size_t count = 0;
    for (const iovec& buffer : into)
      count += stream->read({static_cast<char*>(buffer.iov_base), buffer.iov_len});
    if (count > 0 || into.empty()) return complete(driver_, on_read, ErrorCode{}, count);
    if (stream->peer_finished())
      return complete(driver_, on_read, ErrorCode(boost::asio::error::eof), kNothing);
    if (error) complete(driver_, on_read, error, kNothing);
  }

  void write(const ErrorCode& error) {
    const std::size_t count = error ? 0 : stream->write({from.data(), from.size()});
    if (error || count > 0 || from.empty()) complete(driver_, on_write, error, count);
  }

  Driver& driver_;
};

Stream::Stream(Driver& driver, StreamPtr stream) : driver_(&driver), state_(std::make_unique<State>(driver)) {
  state_->adopt(std::move(stream));
}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

void Stream::start_connect(const Route& route, boost::asio::any_completion_handler<void(ErrorCode)> handler) {
  driver_->engine().set_time(Clock::now());
  state_->adopt(driver_->engine().connect(route));
  state_->on_connect.swap(handler);
  state_->start();
}

void Stream::start_read(const Vector& into, Handler handler) {
  state_->into = into;
  state_->on_read.swap(handler);
  state_->start();
}

void Stream::start_write(const Vector& from, Handler handler) {
  state_->from = from;
  state_->on_write.swap(handler);
  state_->start();
}

void Stream::shutdown_send() {
  state_->shut_down = true;
  if (state_->stream) state_->stream->shutdown();
  driver_->schedule();
}

void Stream::close() { state_->adopt(nullptr); }

std::optional<Transport> Stream::transport() const {
  return state_->stream && state_->stream->link() != nullptr
             ? std::optional(state_->stream->link()->transport())
             : std::nullopt;
}

std::optional<Address> Stream::peer_address() const {
  return transport() ? std::optional(state_->stream->peer_address()) : std::nullopt;
}

}  // namespace sdp::asio
