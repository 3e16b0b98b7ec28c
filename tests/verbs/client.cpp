#include "tests/verbs/client.hpp"

#include <system_error>

#include "sdp/base/address.hpp"

namespace rogue {
namespace {
constexpr std::uint16_t kRing = 8;  // The slot after these is for sends and reads.
}

void require(bool held, const char* step) {
  if (!held) throw std::system_error(errno, std::generic_category(), step);
}

Client::Client(const std::string& endpoint, bool with_queue_pair)
    : channel_(rdma_create_event_channel()), memory_((kRing + 2) * kSlotBytes) {
  auto server = sdp::Address::parse(endpoint).value_or(sdp::Address{}).to_socket();
  require(channel_ != nullptr && rdma_create_id(channel_, &id_, nullptr, RDMA_PS_TCP) == 0, "id");
  require(
      rdma_resolve_addr(id_, nullptr, server.get(), 5000) == 0 && next_event() == RDMA_CM_EVENT_ADDR_RESOLVED,
      "address");
  require(rdma_resolve_route(id_, 5000) == 0 && next_event() == RDMA_CM_EVENT_ROUTE_RESOLVED, "route");
  if (!with_queue_pair) return;
  ibv_qp_init_attr queues{.cap = {kRing, kRing, 1, 1, 0}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
  require(rdma_create_qp(id_, nullptr, &queues) == 0, "queue pair");
  region_ = rdma_reg_msgs(id_, memory_.data(), memory_.size());
  require(region_ != nullptr, "register");
  for (std::size_t index = 0; index < kRing; ++index)
    rdma_post_recv(id_, slot(index), slot(index), kSlotBytes, region_);
}

wire::GreetingBytes Client::good_hello() {
  return wire::encode_greeting(wire::Mid::Hello, {.ring = kRing, .buffer_bytes = 16384, .pulls = true});
}

void Client::request(wire::GreetingBytes hello) {
  rdma_conn_param parameters{.private_data = hello.data.data(),
                             .private_data_len = hello.size,
                             .responder_resources = 1,
                             .initiator_depth = 1,
                             .retry_count = 6,  // At 7, Soft-RoCE retries for ever to a peer that has gone.
                             .rnr_retry_count = 7,
                             .qp_num = 0xABCDE};
  require(rdma_connect(id_, &parameters) == 0, "connect");
}

rdma_cm_event_type Client::next_event() {
  rdma_cm_event* event = nullptr;
  require(rdma_get_cm_event(channel_, &event) == 0, "event");
  const rdma_cm_event_type type = event->event;
  rdma_ack_cm_event(event);
  return type;
}

ibv_wc Client::finish_send() {
  ibv_wc completion{};
  require(rdma_get_send_comp(id_, &completion) == 1, "completion");
  return completion;
}

void Client::send(wire::Header header, sdp::Bytes body) {
  const std::string message = std::string(wire::bytes_of(header)).append(body);
  message.copy(slot(kRing), message.size());
  require(rdma_post_send(id_, nullptr, slot(kRing), message.size(), region_, 0) == 0, "send");
  finish_send();
}

void Client::send(wire::Mid mid, sdp::Bytes body) {
  send({mid, 0, kRing, static_cast<std::uint32_t>(sizeof(wire::Header) + body.size()), ++sent_, 0}, body);
}

std::string Client::await(wire::Mid mid) {
  for (ibv_wc completion{};;) {
    require(rdma_get_recv_comp(id_, &completion) == 1 && completion.status == IBV_WC_SUCCESS, "receive");
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    sdp::Bytes message(reinterpret_cast<const char*>(completion.wr_id), completion.byte_len);
    if (const auto frame = wire::take_frame(message, false); frame && frame->header.mid == mid)
      return std::string(frame->body);
  }
}

std::string Client::read(std::uint32_t key, std::uint64_t address, std::size_t length) {
  require(rdma_post_read(id_, nullptr, slot(kRing), length, region_, 0, address, key) == 0, "read");
  const ibv_wc_status status = finish_send().status;
  return status == IBV_WC_SUCCESS ? std::string(slot(kRing), length) : ibv_wc_status_str(status);
}

}  // namespace rogue
