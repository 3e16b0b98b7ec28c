// A verbs client that breaks the rules on purpose, written straight on librdmacm.
//
//   rogue ADDRESS:PORT
//   bad-hello|quit-after-request|quit-after-reply|stall-after-reply|garbage|overrun|oversize
//
// Prints what the server did about it.
#include <rdma/rdma_verbs.h>
#include <unistd.h>

#include <iostream>
#include <vector>

#include "sdp/base/address.hpp"
#include "sdp/protocol/wire.hpp"

namespace {

namespace wire = sdp::wire;

void require(bool held, const char* step) {
  if (!held) throw std::system_error(errno, std::generic_category(), step);
}

rdma_cm_event_type next_event(rdma_event_channel* channel) {
  rdma_cm_event* event = nullptr;
  require(rdma_get_cm_event(channel, &event) == 0, "event");
  const rdma_cm_event_type type = event->event;
  rdma_ack_cm_event(event);
  return type;
}

void misbehave(rdma_cm_id* id, const std::string& mode) {
  constexpr std::size_t kSlot = 32768;
  static std::vector<char> memory(16 * kSlot);
  ibv_mr* region = rdma_reg_msgs(id, memory.data(), memory.size());
  require(region != nullptr, "register");
  for (std::size_t slot = 8; slot < 16; ++slot)
    rdma_post_recv(id, nullptr, &memory[slot * kSlot], kSlot, region);
  const std::uint32_t size = mode == "oversize" ? kSlot : 32;
  // Far more sequence numbers than any ring grants.
  const std::uint32_t sequence = mode == "overrun" ? 1000 : 1;
  const wire::Header header{wire::Mid::Data, 0, 8, mode == "garbage" ? 0xFFFFFFFF : size, sequence, 0};
  wire::bytes_of(header).copy(memory.data(), sizeof header);
  require(rdma_post_send(id, nullptr, memory.data(), size, region, 0) == 0, "send");
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc == 3, "usage");
  const std::string mode = argv[2];
  auto server = sdp::Address::parse(argv[1]).value_or(sdp::Address{}).to_socket();
  rdma_event_channel* channel = rdma_create_event_channel();
  rdma_cm_id* id = nullptr;
  require(channel != nullptr && rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) == 0, "id");
  require(rdma_resolve_addr(id, nullptr, server.get(), 5000) == 0 &&
              next_event(channel) == RDMA_CM_EVENT_ADDR_RESOLVED,
          "address");
  require(rdma_resolve_route(id, 5000) == 0 && next_event(channel) == RDMA_CM_EVENT_ROUTE_RESOLVED, "route");

  // With no queue pair of its own, librdmacm leaves the handshake's last step to us, and we never take it.
  const bool cuts = mode.ends_with("after-reply");
  ibv_qp_init_attr queues{.cap = {8, 8, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  require(cuts || rdma_create_qp(id, nullptr, &queues) == 0, "queue pair");
  auto hello = wire::encode_greeting(wire::Mid::Hello, {.ring = 8, .buffer_bytes = 16384});
  if (mode == "bad-hello") hello.data[16] = 0x77;
  rdma_conn_param parameters{.private_data = hello.data.data(),
                             .private_data_len = hello.size,
                             .retry_count = 7,
                             .rnr_retry_count = 7,
                             .qp_num = 0xABCDE};
  require(rdma_connect(id, &parameters) == 0, "connect");
  if (mode == "quit-after-request") return 0;

  rdma_cm_event_type last = next_event(channel);
  if (last == RDMA_CM_EVENT_ESTABLISHED) misbehave(id, mode);
  if (last == RDMA_CM_EVENT_ESTABLISHED || mode == "stall-after-reply") last = next_event(channel);
  std::cout << rdma_event_str(last) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
