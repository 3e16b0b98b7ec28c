#include "proxy/io/channel.hpp"

#include <array>

namespace proxy {

void Channel::send(std::initializer_list<Bytes> pieces) {
  std::array<iovec, 8> vector{};
  std::size_t count = 0;
  for (const Bytes bytes : pieces) {
    if (!bytes.empty()) vector.at(count++) = sdp::piece(bytes);
  }
  std::size_t written = count > 0 && flush() ? write({vector.data(), count}) : 0;
  if (error() != 0) return;
  for (const Bytes bytes : pieces) {
    if (written < bytes.size()) unsent_.append(loop_.engine().chunks(), bytes.substr(written));
    written -= std::min(written, bytes.size());
  }
}

std::size_t Channel::offer(Bytes head, Bytes body) {
  const std::array pieces{sdp::piece(head), sdp::piece(body)};
  const std::size_t written = flush() ? write(pieces) : 0;
  if (written >= head.size()) return written - head.size();
  if (error() == 0) unsent_.append(loop_.engine().chunks(), head.substr(written));
  return 0;
}

bool Channel::flush_unsent() {
  while (!unsent_.empty()) {
    std::array<iovec, 16> pieces{};
    const std::size_t written = write({pieces.data(), unsent_.peek(pieces)});
    if (written == 0) return false;
    unsent_.consume(loop_.engine().chunks(), written);
  }
  return flush_below();
}

}  // namespace proxy
