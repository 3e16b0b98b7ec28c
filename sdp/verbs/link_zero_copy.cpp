// The windows that a peer reads through, and our reads through the peer's.
#include "sdp/protocol/hub.hpp"
#include "sdp/verbs/device.hpp"

namespace sdp::verbs {

// A region's own key would work for every peer of this worker. So the region grants nothing, and access
// comes from a type 2 window, which works only on the queue pair that bound it.
Window VerbsLink::expose(Bytes bytes) {
  struct Exposure {
    MemoryRegion region;
    MemoryWindow window;
  };
  if (!device_->can_expose() || outstanding() >= send_slots()) return {};
  auto exposure = std::make_shared<Exposure>();
  // The function, not the macro of the same name, which needs its flags to be a constant.
  exposure->region.reset(
      (ibv_reg_mr)(device_->domain(), const_cast<char*>(bytes.data()), bytes.size(), IBV_ACCESS_MW_BIND));
  if (exposure->region) exposure->window.reset(ibv_alloc_mw(device_->domain(), IBV_MW_TYPE_2));
  if (!exposure->window || !device_->claim_completions(1)) return {};

  const std::uint32_t key = ibv_inc_rkey(exposure->window->rkey);
  ibv_send_wr request{
      .wr_id = id_of(sequence_ + 1), .opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
  request.bind_mw = {exposure->window.get(),
                     key,
                     {exposure->region.get(), reinterpret_cast<std::uintptr_t>(bytes.data()), bytes.size(),
                      IBV_ACCESS_REMOTE_READ}};
  post(request, 1);
  signalled_ = sequence_;
  return {std::move(exposure), key};
}

std::uint32_t VerbsLink::pull(const wire::SrcAvail& from) {
  std::array<ibv_send_wr, Pulls::kBatch> requests;
  std::array<ibv_sge, Pulls::kBatch> parts;
  Block** tail = &reading_;
  std::uint32_t count = 0;
  std::uint32_t total = 0;
  for (; total < from.length && count < Pulls::kBatch && outstanding() + count < send_slots(); ++count) {
    Block* block = take_block();
    if (block == nullptr) break;
    *std::exchange(tail, &block->next) = block;
    block->length = std::min(terms_.unit, from.length - total);
    parts[count] = {reinterpret_cast<std::uintptr_t>(block->data), block->length, block->key};
    requests[count] = {.wr_id = id_of(sequence_ + count + 1),
                       .next = requests.data() + count + 1,
                       .sg_list = &parts[count],
                       .num_sge = 1,
                       .opcode = IBV_WR_RDMA_READ};
    requests[count].wr.rdma = {from.address + total, from.key};
    total += block->length;
  }
  if (count == 0) return 0;
  requests[count - 1].next = nullptr;
  requests[count - 1].send_flags = IBV_SEND_SIGNALED;
  post(requests[0], count);
  signalled_ = reading_->sequence = sequence_;
  return total;
}

void VerbsLink::finish_reads() {
  if (reading_ == nullptr || reading_->sequence != completed_) return;
  while (reading_ != nullptr) {
    Block& block = *std::exchange(reading_, reading_->next);
    device_->lend(block);
    on_pulled({block.data, block.length});
  }
}

}  // namespace sdp::verbs
