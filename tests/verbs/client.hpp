// One plain SDP connection, written straight on librdmacm, that checks none of what it is told to do.
#pragma once

#include <rdma/rdma_verbs.h>

#include <string>
#include <vector>

#include "sdp/protocol/wire.hpp"

namespace rogue {

namespace wire = sdp::wire;

void require(bool held, const char* step);

class Client {
 public:
  static constexpr std::size_t kSlotBytes = 32768;

  // With no queue pair of its own, librdmacm leaves the handshake's last step to us, and we never take it.
  explicit Client(const std::string& endpoint, bool with_queue_pair = true);

  void request(wire::GreetingBytes hello = good_hello());
  static wire::GreetingBytes good_hello();
  rdma_cm_event_type next_event();

  void send(wire::Header header, sdp::Bytes body);
  // With the right length and the next sequence number.
  void send(wire::Mid mid, sdp::Bytes body);
  // The body of the next message of this type.
  std::string await(wire::Mid mid);
  // The bytes, or why not.
  std::string read(std::uint32_t key, std::uint64_t address, std::size_t length);

 private:
  ibv_wc finish_send();
  char* slot(std::size_t index) { return &memory_[index * kSlotBytes]; }

  rdma_event_channel* channel_;
  rdma_cm_id* id_ = nullptr;
  ibv_mr* region_ = nullptr;
  std::vector<char> memory_;
  std::uint32_t sent_ = 0;
};

// Fetches `url`, and reads through the proxy's advert in the way that `mode` names.
std::string read_advert(const std::string& endpoint, const std::string& mode, const std::string& url);

}  // namespace rogue
