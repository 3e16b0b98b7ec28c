#include "sdp/local/passed.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sdp/local/rendezvous.hpp"

namespace sdp::local {
namespace {

constexpr char kDoorbell = '!';
constexpr char kDescriptor = 'D';

class DescriptorSource final : public BypassSource {
 public:
  explicit DescriptorSource(UniqueFd descriptor) : descriptor_(std::move(descriptor)) {
    struct stat status{};
    is_file_ = fstat(descriptor_.get(), &status) == 0 && S_ISREG(status.st_mode);
  }

  bool read(std::uint64_t offset, Buffer into) override {
    const ssize_t count = is_file_
                              ? pread(descriptor_.get(), into.data(), into.size(), static_cast<off_t>(offset))
                              : recv(descriptor_.get(), into.data(), into.size(), MSG_DONTWAIT);
    return std::cmp_equal(count, into.size());
  }

 private:
  UniqueFd descriptor_;
  bool is_file_;
};

struct IncomingPacket {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control;
  char kind;
  iovec data;
};

}  // namespace

void send_doorbell(int socket) { send(socket, &kDoorbell, 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

bool send_descriptor(int socket, int descriptor) {
  return send_packet(socket, {&kDescriptor, 1}, descriptor);
}

bool PassedDescriptors::read(int socket, bool wanted) {
  std::array<IncomingPacket, kPacketsAtOnce> packets{};
  std::array<mmsghdr, kPacketsAtOnce> headers{};
  for (std::size_t index = 0; wanted && index < kPacketsAtOnce; ++index) {
    IncomingPacket& packet = packets[index];
    packet.data = {&packet.kind, 1};
    headers[index].msg_hdr = {.msg_iov = &packet.data,
                              .msg_iovlen = 1,
                              .msg_control = packet.control.data(),
                              .msg_controllen = CMSG_LEN(sizeof(int))};
  }
  const int count =
      recvmmsg(socket, headers.data(), headers.size(), MSG_DONTWAIT | MSG_CMSG_CLOEXEC, nullptr);
  for (int index = 0; index < count; ++index) {
    UniqueFd attached = attached_to(headers[index].msg_hdr);
    if (packets[index].kind == kDescriptor) waiting_.push_back(std::move(attached));
  }
  // A socket that the peer has closed gives empty packets without end.
  return std::cmp_equal(count, kPacketsAtOnce) && headers.back().msg_len > 0;
}

std::unique_ptr<BypassSource> PassedDescriptors::take(int socket) {
  while (waiting_.empty() && read(socket, true)) {
  }
  if (waiting_.empty()) return nullptr;
  UniqueFd oldest = std::move(waiting_.front());
  waiting_.erase(waiting_.begin());
  return oldest ? std::make_unique<DescriptorSource>(std::move(oldest)) : nullptr;
}

}  // namespace sdp::local
