// A verbs client that breaks the rules on purpose, and prints what the server did about it.
//
//   rogue ADDRESS:PORT bad-hello|quit-after-request|quit-after-reply|stall-after-reply
//   rogue ADDRESS:PORT garbage|overrun|oversize|bad-advert|unasked-answer
//   rogue ADDRESS:PORT read-start|read-end|read-before|read-past|read-late|read-as-stranger URL
#include <iostream>

#include "tests/verbs/client.hpp"

namespace rogue {
namespace {

void misbehave(Client& client, const std::string& mode) {
  using wire::Mid;
  if (mode == "garbage") client.send({Mid::Data, 0, 8, 0xFFFFFFFF, 1, 0}, "x");
  // Far more sequence numbers than any ring grants.
  if (mode == "overrun") client.send({Mid::Data, 0, 8, 17, 1000, 0}, "x");
  if (mode == "oversize") client.send(Mid::Data, std::string(Client::kSlotBytes, 'x'));
  if (mode == "bad-advert") client.send(Mid::SrcAvail, wire::bytes_of(wire::SrcAvail{100000, 0x1234, 4096}));
  if (mode == "unasked-answer") client.send(Mid::RdmaRdCompl, wire::bytes_of(wire::U32{1}));
}

std::string last_event(const std::string& endpoint, const std::string& mode) {
  Client client(endpoint, !mode.ends_with("after-reply"));
  auto hello = Client::good_hello();
  if (mode == "bad-hello") hello.data[16] = 0x77;
  client.request(hello);
  if (mode == "quit-after-request") return "";
  rdma_cm_event_type last = client.next_event();
  if (last == RDMA_CM_EVENT_ESTABLISHED) misbehave(client, mode);
  if (last == RDMA_CM_EVENT_ESTABLISHED || mode == "stall-after-reply") last = client.next_event();
  return rdma_event_str(last);
}

}  // namespace
}  // namespace rogue

int main(int argc, char** argv) try {
  rogue::require(argc == 3 || argc == 4, "usage");
  std::cout << (argc == 4 ? rogue::read_advert(argv[1], argv[2], argv[3])
                          : rogue::last_event(argv[1], argv[2]))
            << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
