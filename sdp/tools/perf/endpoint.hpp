// One connection of sdp-perf's, TCP or SDP, and the loop that drives them.
#pragma once

#include <stdexcept>

#include "sdp/engine.hpp"

namespace sdp::perf {

enum class Exit : std::uint8_t {
  Usage = 2,
  NoDevice,
  PortDown,
  NoSubnetManager,
  Refused,
  Unreachable,
  Lost,
  CannotListen
};

struct Failure : std::runtime_error {
  Failure(Exit code, const std::string& cause) : std::runtime_error(cause), exit(code) {}
  Exit exit;
};

class Loop : Pinned {
 public:
  explicit Loop(bool share_links, std::size_t zero_copy_bytes_min = 0);
  // Does what there is to do, or waits for something. With SDP it spins briefly first, as libsdp.so does.
  void step();

  Poller poller;
  Budget budget;
  Engine engine;

 private:
  unsigned steps_ = 0;
};

class Endpoint : Poller::Handler, Stream::Observer {
 public:
  Endpoint(Loop& loop, UniqueFd socket);
  explicit Endpoint(StreamPtr stream);
  static std::unique_ptr<Endpoint> connect(Loop& loop, const Route& route);
  virtual ~Endpoint();

  // Neither blocks. With zero copy, what a write did not take must be offered again unchanged.
  std::size_t read(Buffer into);
  std::size_t write(Bytes bytes);
  // An errno value once a read or write has found it closed.
  [[nodiscard]] int error() const { return error_; }
  [[nodiscard]] std::string describe() const;
  void reset_on_close();

 protected:
  virtual void on_ready() {}

 private:
  void on_events(std::uint32_t /*events*/) override;
  void on_stream_events(unsigned /*events*/) override { on_ready(); }

  Loop* loop_ = nullptr;
  UniqueFd socket_;
  StreamPtr stream_;
  std::shared_ptr<Advert> advert_;
  int error_ = 0;
  bool readable_ = true;
};

// What a client asks of the server. Each ends with a Report, but for Echo.
struct Command {
  enum Verb : std::uint8_t { Describe = 1, Echo, Sink, AwaitConnections };
  Verb verb;
  sdp::wire::U64 amount;  // Bytes to echo or sink, or connections to be holding.
};

struct Report {
  sdp::wire::U64 resident_bytes;
  std::array<char, 248> description;
};

}  // namespace sdp::perf
