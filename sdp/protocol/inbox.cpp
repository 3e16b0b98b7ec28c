#include "sdp/protocol/inbox.hpp"

#include <algorithm>

namespace sdp {

std::size_t InboxStore::settle() {
  std::size_t copied = 0;
  for (const Loan& loan : loans_) {
    if (loan.bytes.empty()) continue;  // Read to its end; the inbox may be gone.
    loan.inbox->kept_.append(chunks, loan.bytes);
    loan.inbox->first_loan_ = kNone;
    loan.inbox->lent_bytes_ = 0;
    copied += loan.bytes.size();
  }
  loans_.clear();
  return copied;
}

void Inbox::borrow(InboxStore& store, Bytes bytes) {
  const auto index = static_cast<std::uint32_t>(store.loans_.size());
  store.loans_.push_back({this, bytes, InboxStore::kNone});
  (first_loan_ == InboxStore::kNone ? first_loan_ : store.loans_[last_loan_].next) = index;
  last_loan_ = index;
  lent_bytes_ += bytes.size();
}

std::size_t Inbox::peek(const InboxStore& store, std::span<iovec> pieces) const {
  std::size_t used = kept_.peek(pieces);
  for (auto at = first_loan_; at != InboxStore::kNone && used < pieces.size(); at = store.loans_[at].next) {
    pieces[used++] = piece(store.loans_[at].bytes);
  }
  return used;
}

std::size_t Inbox::copy(const InboxStore& store, std::size_t skip, Buffer into) const {
  std::size_t copied = kept_.copy(skip, into);
  skip -= std::min(skip, kept_.size());
  for (auto at = first_loan_; at != InboxStore::kNone && copied < into.size(); at = store.loans_[at].next) {
    const Bytes bytes = store.loans_[at].bytes;
    if (skip < bytes.size()) copied += bytes.copy(into.data() + copied, into.size() - copied, skip);
    skip -= std::min(skip, bytes.size());
  }
  return copied;
}

void Inbox::consume(InboxStore& store, std::size_t count) {
  const std::size_t from_kept = std::min(count, kept_.size());
  if (from_kept > 0) kept_.consume(store.chunks, from_kept);
  count -= from_kept;
  lent_bytes_ -= count;
  while (count > 0) {
    auto& loan = store.loans_[first_loan_];
    const std::size_t step = std::min(count, loan.bytes.size());
    loan.bytes.remove_prefix(step);
    count -= step;
    if (loan.bytes.empty()) first_loan_ = loan.next;
  }
}

}  // namespace sdp
