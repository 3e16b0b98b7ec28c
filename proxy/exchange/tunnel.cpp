#include "proxy/exchange/tunnel.hpp"

#include "proxy/exchange/send_answer.hpp"
#include "proxy/relay/stall.hpp"

namespace proxy::exchange {
namespace {

// It ends by itself, and its end is passed on as a half-close.
class Direction {
 public:
  Direction(Job& job, Channel& from, Channel& to, Bytes head, BodyReader::Gate* gate = nullptr)
      : job_(job),
        to_(to),
        reader_(from, {http::Framing::UntilClose}),
        writer_(job.loop(), to, {.head = head}) {
    reader_.gate = gate;
  }

  void run() {
    if (has_ended()) return;
    const Pump::State state = pump_.run();
    if (state == Pump::State::Yielding) job_.wake();
    if (state == Pump::State::Done) to_.shutdown();
  }
  [[nodiscard]] bool has_ended() const { return pump_.has_ended(); }
  [[nodiscard]] bool was_reset() const { return pump_.state() == Pump::State::SourceFailed; }
  [[nodiscard]] std::uint64_t activity() const { return reader_.activity() + writer_.activity(); }

 private:
  Job& job_;
  Channel& to_;
  BodyReader reader_;
  BodyWriter writer_;
  Pump pump_{reader_, writer_};
};

Bytes tunnel_head(const Context& context, const http::Response& response, ReplyWriter& reply) {
  if (reply.has_started()) return {};
  if (context.request.is_connect()) return reply.accept_connect();
  std::string& out = reply.new_head();
  append_forwarded_head(out, context, response);
  http::append(out, "Connection: upgrade\r\nUpgrade: ", response.combined("upgrade").value_or(""), "\r\n");
  return reply.open_tunnel(response.status);
}

}  // namespace

Task<Result<>> run_tunnel(const Context& context, Channel& client, upstream::Fetch& fetch, ReplyWriter& reply,
                          Bytes read_ahead) {
  if (!fetch.is_request_sent())
    co_return http::bad_reply("the origin switched protocols before the request ended");
  Job& job = context.job;
  const Bytes head = tunnel_head(context, fetch.response(), reply);
  reply.tally.source = usage::Source::Origin;
  reply.tally.watch(client.bytes_out, client.bytes_out + head.size());
  Direction down(job, fetch.channel(), client, head, fetch.gate);
  Direction up(job, client, fetch.channel(), read_ahead);
  for (Stall stall;;) {
    down.run();
    up.run();
    const TimePoint deadline = stall.deadline(job.loop().now(), down.activity() + up.activity(),
                                              context.config->http.tunnel_idle_timeout);
    if (down.was_reset() || up.was_reset() || job.expired(deadline)) {
      fetch.channel().abort();
      co_return http::cut_off();
    }
    if (down.has_ended() && up.has_ended()) co_return Result<>{};
    co_await job.wait(deadline);
  }
}

}  // namespace proxy::exchange
