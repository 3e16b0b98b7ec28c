// Our end of a bridge's loopback connection. The first few are in the program's descriptor table, where they
// are quickest, and the rest in an annex.
#pragma once

#include <memory>

#include "sdp/base/address.hpp"
#include "sdp/base/poller.hpp"
#include "sdp/preload/annex.hpp"

namespace sdp::preload {

class BridgeSocket : Pinned {
 public:
  // Connects the program's `fd` to a new one. Null, with errno set, on failure.
  static std::unique_ptr<BridgeSocket> connect(Poller& poller, int fd, int family);
  ~BridgeSocket();

  // Returns what `call` does with the descriptor, in the table where that is valid.
  template <class Call>
  auto use(Call call) {
    return in_table([&] { return call(fd()); });
  }
  void watch(Poller::Handler& handler);
  void reset_on_close(bool reset);

  // After a fork, the parent calls the first and the child the second. That fails if the child has no room.
  void give_to_child();
  [[nodiscard]] bool take_from_parent();

 private:
  BridgeSocket(Poller& poller, Annex* annex);
  template <class Call>
  auto in_table(Call call) {
    return annex_ != nullptr ? annex_->run(call) : call();
  }
  [[nodiscard]] int fd() const { return annex_ != nullptr ? annexed_ : own_.get(); }
  bool accept_from(int program_fd, int family, const Address& loopback);
  void stop_watching();

  Poller& poller_;
  Poller::Handler* handler_ = nullptr;
  Annex* annex_;
  UniqueFd own_;
  int annexed_ = -1;
};

}  // namespace sdp::preload
