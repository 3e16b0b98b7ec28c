#include "proxy/io/bypass.hpp"

#include <fcntl.h>
#include <sys/socket.h>

namespace proxy {
namespace {
constexpr std::size_t kBypassChargeBytes = std::size_t{1024} * 1024;
// Then an idle or stalled connection holds no descriptor, at either end.
constexpr auto kBypassIdleTime = std::chrono::seconds(1);
thread_local int bypasses = 0;
}  // namespace

std::unique_ptr<BypassEnd> BypassEnd::make(Loop& loop, sdp::Stream& stream) {
  if (!stream.may_offer_bypass() || bypasses == kCountMax || !loop.budget().grow(kBypassChargeBytes))
    return nullptr;
  return std::unique_ptr<BypassEnd>(new BypassEnd(loop, stream));
}

BypassEnd::BypassEnd(Loop& loop, sdp::Stream& stream) : Actor(loop), stream_(stream) {
  ++bypasses;
  set_deadline(loop.now() + kBypassIdleTime);
}

BypassEnd::~BypassEnd() { release(); }

std::unique_ptr<BypassEnd> BypassEnd::offer_socket(Loop& loop, sdp::Stream& stream) {
  auto end = make(loop, stream);
  std::array<int, 2> pair{};
  if (!end || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair.data()) != 0)
    return nullptr;
  end->socket_ = sdp::UniqueFd(pair[0]);
  const sdp::UniqueFd theirs(pair[1]);
  shutdown(pair[0], SHUT_RD);
  end->limit_unsent(0);
  return stream.offer_bypass(theirs.get()) ? std::move(end) : nullptr;
}

std::unique_ptr<BypassEnd> BypassEnd::offer_file(Loop& loop, sdp::Stream& stream, int file,
                                                 std::shared_ptr<const void> owner) {
  auto end = make(loop, stream);
  if (!end) return nullptr;
  end->file_owner_ = std::move(owner);
  // Ours is open for writing. This way of opening it again never waits for the disk.
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  const sdp::UniqueFd read_only(open(path.c_str(), O_RDONLY | O_NOATIME | O_CLOEXEC));
  return read_only && stream.offer_bypass(read_only.get()) ? std::move(end) : nullptr;
}

std::size_t BypassEnd::splice_from(const Pipe& pipe, std::size_t count) {
  count = is_full_ ? 0 : stream_.reserve_bypass(count);
  if (count == 0) return 0;
  const ssize_t moved =
      splice(pipe.read_end.get(), nullptr, socket_.get(), nullptr, count, SPLICE_F_NONBLOCK);
  if (moved > 0) {
    commit(sent_, moved);
    return moved;
  }
  // Watched only while it is full, or each of the client's reads would wake us.
  is_full_ = errno == EAGAIN && loop().poller().add(socket_.get(), EPOLLOUT, *this);
  if (!is_full_) withdraw();
  return 0;
}

void BypassEnd::on_events(std::uint32_t events) {
  loop().poller().remove(socket_.get(), *this);
  is_full_ = false;
  (events & (EPOLLHUP | EPOLLERR)) != 0 ? withdraw() : stream_.notify(sdp::Stream::kWritable);
}

std::size_t BypassEnd::announce(const FileSpan& span) {
  const std::size_t count = stream_.reserve_bypass(span.count);
  if (count > 0) commit(span.offset, count);
  return count;
}

void BypassEnd::commit(std::uint64_t offset, std::size_t count) {
  stream_.commit_bypass(offset, count);
  sent_ += count;
  set_deadline(loop().now() + kBypassIdleTime);
}

void BypassEnd::limit_unsent(std::size_t bytes) const {
  // The kernel doubles this, up to twice net.core.wmem_max.
  const auto half = static_cast<int>(std::max(bytes, kBypassChargeBytes) / 2);
  if (socket_) setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUF, &half, sizeof half);
}

void BypassEnd::withdraw() {
  stream_.withdraw_bypass();
  stream_.notify(sdp::Stream::kWritable);  // Whoever waits for us can write instead.
  release();
}

void BypassEnd::release() {
  if (!std::exchange(is_counted_, false)) return;
  if (is_full_) loop().poller().remove(socket_.get(), *this);
  socket_.reset();
  set_deadline(kNever);
  --bypasses;
  loop().budget().release(kBypassChargeBytes);
}

}  // namespace proxy
