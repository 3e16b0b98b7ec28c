#pragma once

#include <fcntl.h>
#include <sys/socket.h>

#include "sdp/base/unique_fd.hpp"

namespace sdp {

// A listener that is out of descriptors cannot even refuse, so it keeps one to give up for a moment.
class SpareDescriptor {
 public:
  SpareDescriptor() { take(); }

  // Hangs up on the next client of `listener`. False if there was none.
  bool hang_up_on_next(int listener) {
    spare_.reset();
    const bool refused = static_cast<bool>(UniqueFd(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)));
    take();
    return refused;
  }

 private:
  void take() {
    spare_ = UniqueFd(open("/", O_PATH | O_CLOEXEC));
    keep_across_fork(spare_.get());
  }

  UniqueFd spare_;
};

}  // namespace sdp
