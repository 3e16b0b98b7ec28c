#include "tests/verbs/client.hpp"

namespace rogue {

std::string read_advert(const std::string& endpoint, const std::string& mode, const std::string& url) {
  constexpr std::size_t kBytes = 4;
  Client client(endpoint);
  Client stranger(endpoint);
  for (Client* one : {&client, &stranger}) {
    one->request();
    require(one->next_event() == RDMA_CM_EVENT_ESTABLISHED, "handshake");
  }
  // A range, so that the cache has bytes on both sides of those advertised.
  client.send(
      wire::Mid::Data,
      "GET " + url + " HTTP/1.1\r\nHost: origin\r\nRange: bytes=100-8291\r\nConnection: close\r\n\r\n");
  const auto advert =
      wire::load<wire::SrcAvail>(client.await(wire::Mid::SrcAvail)).value_or(wire::SrcAvail{});
  std::uint64_t address = advert.address;
  if (mode == "read-end") address += advert.length - kBytes;
  if (mode == "read-past") address += advert.length - kBytes + 1;
  if (mode == "read-before") address -= 1;
  if (mode == "read-late") {
    client.send(wire::Mid::RdmaRdCompl, wire::bytes_of(advert.length));
    client.await(wire::Mid::DisConn);
  }
  return (mode == "read-as-stranger" ? stranger : client).read(advert.key, address, kBytes);
}

}  // namespace rogue
