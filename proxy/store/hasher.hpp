// Takes the SHA-256 of stored bodies. That costs a second of CPU for a gigabyte, so a job only finds the
// bytes, and one thread of low priority, shared by the workers, reads and hashes them.
#pragma once

#include "proxy/io/offload.hpp"
#include "proxy/store/body.hpp"

namespace proxy::store {

class Hasher : Pinned {
 public:
  // In lower-case hexadecimal. Unset if some of the body turns out to be missing.
  Task<std::optional<std::string>> sha256_of(Job& job, Body& body);
  void stop() { thread_.stop(); }

 private:
  Offload thread_{1, Offload::Priority::Low};
};

}  // namespace proxy::store
