// The listening sockets that pass from a proxy to its successor.
#pragma once

#include <map>
#include <vector>

#include "proxy/common.hpp"
#include "sdp/base/unique_fd.hpp"

namespace proxy {

// Such as "tcp 0.0.0.0:3128". The kind is a transport's name, or "admin".
inline std::string socket_name(Bytes kind, const Address& address) {
  return std::string(kind) + " " + address.text();
}

// By name. The proxy still owns the descriptors.
using Bequest = std::multimap<std::string, int>;

class Inheritance {
 public:
  void add(const std::string& name, sdp::UniqueFd socket) { sockets_[name].push_back(std::move(socket)); }
  // Empty if there are none.
  std::vector<sdp::UniqueFd> take(Bytes kind, const Address& address) {
    return std::exchange(sockets_[socket_name(kind, address)], {});
  }

 private:
  std::map<std::string, std::vector<sdp::UniqueFd>> sockets_;
};

}  // namespace proxy
