#include "sdp/preload/outlet.hpp"

namespace sdp::preload {

std::size_t Outlet::write(Pieces pieces, std::size_t skip, std::size_t limit, bool partly) {
  std::size_t taken = drain() ? stream->write(pieces, skip) : 0;
  std::size_t room = limit - std::min(limit, unsent());
  if (total_size(pieces) - skip - taken > room && !(partly && taken == 0)) return taken;
  skip += taken;
  for (const iovec& one : pieces) {
    const Bytes bytes = bytes_of(one).substr(std::min(skip, one.iov_len), room);
    skip -= std::min(skip, one.iov_len);
    unsent_.append(pool_, bytes);
    room -= bytes.size();
    taken += bytes.size();
  }
  return taken;
}

void Outlet::shutdown() {
  shut_down_ = true;
  drain();
}

bool Outlet::drain() {
  if (stream->error() != 0) unsent_.clear(pool_);
  while (!unsent_.empty()) {
    const Buffer room = stream->reserve(unsent_.size());
    if (room.empty()) return false;
    const std::size_t count = unsent_.copy(0, room);
    stream->commit(count);
    unsent_.consume(pool_, count);
  }
  if (std::exchange(shut_down_, false)) stream->shutdown();
  return true;
}

}  // namespace sdp::preload
