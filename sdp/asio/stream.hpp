// An SDP connection as an Asio AsyncReadStream and AsyncWriteStream.
//
// Like a socket, it allows one read and one write at a time, and destroying it aborts them. It must be
// used on its driver's thread, and be destroyed before the driver.
#pragma once

#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/buffer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/container/static_vector.hpp>

#include "sdp/asio/driver.hpp"

namespace sdp::asio {

using ErrorCode = boost::system::error_code;

class Stream {
 public:
  using executor_type = boost::asio::io_context::executor_type;

  explicit Stream(Driver& driver, StreamPtr stream = nullptr);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  executor_type get_executor() const {
    return driver_->context().get_executor();
  }  // NOLINT(modernize-use-nodiscard)

  // Completes with void(ErrorCode).
  template <class Token>
  auto async_connect(const Route& route, Token&& token) {
    const auto start = [this, route](auto handler) { start_connect(route, std::move(handler)); };
    return boost::asio::async_initiate<Token, void(ErrorCode)>(start, token);
  }

  template <class Buffers, class Token>
  auto async_read_some(const Buffers& buffers, Token&& token) {
    const auto start = [this](auto handler, const Vector& into) { start_read(into, std::move(handler)); };
    return boost::asio::async_initiate<Token, void(ErrorCode, std::size_t)>(start, token, vector_of(buffers));
  }

  template <class Buffers, class Token>
  auto async_write_some(const Buffers& buffers, Token&& token) {
    const auto start = [this](auto handler, const Vector& from) { start_write(from, std::move(handler)); };
    return boost::asio::async_initiate<Token, void(ErrorCode, std::size_t)>(start, token, vector_of(buffers));
  }

  void shutdown_send();
  void close();
  // Unset unless connected.
  [[nodiscard]] std::optional<Transport> transport() const;
  [[nodiscard]] std::optional<Address> peer_address() const;

 private:
  using Vector = boost::container::static_vector<iovec, 16>;
  using Handler = boost::asio::any_completion_handler<void(ErrorCode, std::size_t)>;

  template <class Buffers>
  static Vector vector_of(const Buffers& buffers) {
    Vector vector;
    for (auto at = boost::asio::buffer_sequence_begin(buffers);
         at != boost::asio::buffer_sequence_end(buffers) && vector.size() < vector.capacity(); ++at) {
      const boost::asio::const_buffer buffer(*at);
      if (buffer.size() > 0) vector.push_back({const_cast<void*>(buffer.data()), buffer.size()});
    }
    return vector;
  }

  void start_connect(const Route& route, boost::asio::any_completion_handler<void(ErrorCode)> handler);
  void start_read(const Vector& into, Handler handler);
  void start_write(const Vector& from, Handler handler);

  class State;
  Driver* driver_;
  std::unique_ptr<State> state_;
};

}  // namespace sdp::asio
