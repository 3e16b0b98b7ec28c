#include "proxy/cli/client.hpp"

#include <cstring>

#include "proxy/config/config.hpp"
#include "proxy/http/response.hpp"
#include "proxy/http/url.hpp"
#include "proxy/io/sdp_channel.hpp"
#include "proxy/io/tcp_channel.hpp"

namespace proxy::cli {

Address resolve_endpoint(const std::string& text) {
  http::Url url;
  if (url.parse_authority(text)) throw ConfigError(http::excerpt(text) + " is not HOST:PORT");
  const auto address = Address::resolve(std::string(url.host), url.port);
  if (!address) throw std::runtime_error(http::join("cannot resolve ", url.host));
  return *address;
}

Answer ask(const Address& address, Transport transport, Bytes request) {
  sdp::Budget budget;
  Loop loop(sdp::Settings::for_client(), budget);
  std::unique_ptr<Channel> channel;
  if (transport == Transport::Tcp) {
    channel = TcpChannel::connect(loop, address);
  } else {
    channel = std::make_unique<SdpChannel>(loop, loop.engine().connect({address, {}, transport}));
  }
  std::string reply;
  DeferredCall converse(loop, [&] {
    channel->flush();
    while (const std::size_t count = channel->read(loop.scratch()))
      reply.append(loop.scratch().data(), count);
    if (channel->at_end() || channel->error() != 0) loop.stop();
  });
  DeferredCall give_up(loop, [&loop] { loop.stop(); });
  give_up.run_by(Clock::now() + std::chrono::seconds(10));
  channel->actor = &converse;
  channel->send({request});
  converse.wake();
  loop.run();
  if (!channel->at_end())
    throw std::runtime_error(std::strerror(channel->error() != 0 ? channel->error() : ETIMEDOUT));

  http::Response response;
  const std::size_t head_bytes = response.gather(reply);
  if (!response.complete() || response.parse(false))
    throw std::runtime_error("what answers there does not speak HTTP");
  return {response.status, response.combined("server").value_or(""), reply.substr(head_bytes)};
}

}  // namespace proxy::cli
