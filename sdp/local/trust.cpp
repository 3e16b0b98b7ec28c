#include "sdp/local/trust.hpp"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "sdp/base/unique_fd.hpp"

namespace sdp::local {
namespace {

// Asks the kernel which socket a TCP connection to `destination` would reach.
std::optional<uid_t> tcp_listener_owner(const Address& destination) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0};
  request.body.sdiag_family = static_cast<std::uint8_t>(destination.family());
  request.body.sdiag_protocol = IPPROTO_TCP;
  request.body.idiag_states = 1U << TCP_LISTEN;
  request.body.id.idiag_sport = htons(destination.port);
  request.body.id.idiag_cookie[0] = request.body.id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  const std::size_t size = destination.is_v4() ? sizeof(in_addr) : sizeof(in6_addr);
  std::memcpy(request.body.id.idiag_src, &destination.ip[destination.ip.size() - size], size);

  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  const UniqueFd netlink(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!netlink || send(netlink.get(), &request, sizeof request, 0) < 0) return std::nullopt;
  if (recv(netlink.get(), &reply, sizeof reply, MSG_DONTWAIT) != sizeof reply) return std::nullopt;
  if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || reply.body.idiag_state != TCP_LISTEN)
    return std::nullopt;
  return reply.body.idiag_uid;
}

}  // namespace

bool is_trusted_listener(int socket, const Address& destination) {
  ucred peer{};
  socklen_t length = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) return false;
  return peer.uid == 0 || peer.uid == geteuid() || peer.uid == tcp_listener_owner(destination);
}

}  // namespace sdp::local
