// When a parent is passed over.
//
// A frozen parent still accepts connections, so its silence looks like a slow origin's. To tell the two
// apart, we send it a request that it must answer by itself.
#pragma once

#include "proxy/upstream/services.hpp"

namespace proxy::upstream {

void mark_down(const Parent& parent, const Config& config, TimePoint now, Bytes cause);

// Watches one wait for a parent.
class ParentWatch : Pinned {
 public:
  ParentWatch(Services& services, const std::shared_ptr<const Config>& config, const Parent& parent);

  // Starts a probe if the wait has grown long. True if the parent has proved frozen.
  bool gives_up();
  [[nodiscard]] TimePoint next_look() const;

 private:
  Services& services_;
  const std::shared_ptr<const Config>& config_;
  const Parent& parent_;
  TimePoint suspect_at_;
};

}  // namespace proxy::upstream
