#include "proxy/control/successor.hpp"

#include <boost/algorithm/hex.hpp>

#include "proxy/control/line_socket.hpp"
#include "proxy/io/tcp_channel.hpp"
#include "proxy/log/log.hpp"

namespace proxy::control {
namespace {

// In hexadecimal, since a URL need not be UTF-8.
std::string discard_command(const std::string& keys) {
  return to_line({{"command", "discard"}, {"keys", boost::algorithm::hex(keys)}});
}

Task<bool> is_done_by(Job& job, sdp::UniqueFd socket, const std::string& line, TimePoint deadline) {
  TcpChannel successor(job.loop(), std::move(socket));
  successor.actor = &job;
  successor.send({line});
  std::string answer;
  for (successor.flush(); !successor.at_end() && !successor.read_failed() && !job.expired(deadline);
       successor.flush()) {
    const Buffer buffer = job.loop().scratch();
    answer.append(buffer.data(), successor.read(buffer));
    co_await job.wait_unless(successor.has_input(), deadline);
  }
  co_return Json::parse(answer, nullptr, false).contains("done");
}

}  // namespace

Task<Done> tell_successor(Job& job, const Config& config, const Succession& succession, std::string keys) {
  // It listens only once it is ready, and may be running as many commands as it takes.
  const TimePoint deadline = job.loop().now() + std::chrono::seconds(5);
  const std::string line = discard_command(keys);
  while (succession.has_begun) {
    if (sdp::UniqueFd socket = LineSocket::connect_successor(config)) {
      Task<bool> telling = is_done_by(job, std::move(socket), line, deadline);
      const bool is_done = co_await telling;
      if (is_done) break;
    }
    if (job.expired(deadline)) {
      log::warning("the successor could not be told of a write, and may serve that URL's old content");
      break;
    }
    co_await job.sleep_until(job.loop().now() + Milliseconds(20));
  }
  co_return Done{};
}

}  // namespace proxy::control
