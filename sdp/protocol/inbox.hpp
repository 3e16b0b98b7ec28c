// A stream's unread bytes.
//
// A message is first only lent: the reader takes it straight from the fabric's buffer. Before the fabric
// next receives, what is still unread is copied out, so a slow reader never pins a receive buffer.
#pragma once

#include <cstdint>
#include <vector>

#include "sdp/base/byte_queue.hpp"

namespace sdp {

class Inbox;

// What the inboxes of one thread share.
class InboxStore : Pinned {
 public:
  // Ends every loan, and returns the bytes that had to be copied.
  std::size_t settle();

  ChunkPool chunks;

 private:
  friend class Inbox;
  static constexpr std::uint32_t kNone = UINT32_MAX;
  struct Loan {
    Inbox* inbox;
    Bytes bytes;
    std::uint32_t next;
  };
  std::vector<Loan> loans_;
};

class Inbox : Pinned {
 public:
  [[nodiscard]] std::size_t size() const { return kept_.size() + lent_bytes_; }
  [[nodiscard]] std::size_t memory_bytes() const { return kept_.memory_bytes(); }

  void borrow(InboxStore& store, Bytes bytes);
  std::size_t peek(const InboxStore& store, std::span<iovec> pieces) const;
  std::size_t copy(const InboxStore& store, std::size_t skip, Buffer into) const;
  void consume(InboxStore& store, std::size_t count);

 private:
  friend class InboxStore;
  ByteQueue kept_;  // Older than any loan.
  std::uint32_t first_loan_ = InboxStore::kNone;
  std::uint32_t last_loan_ = InboxStore::kNone;
  std::size_t lent_bytes_ = 0;
};

}  // namespace sdp
