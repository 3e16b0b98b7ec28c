// Writes the access log on a thread of its own. Workers hand over batches; what cannot be queued
// or written is dropped and counted, so that traffic never waits for a disk or a pipe.
#pragma once

#include <memory>
#include <string>

#include "proxy/common.hpp"

namespace proxy::log {

class AccessLog : Pinned {
 public:
  AccessLog();
  // Gives the writer a second to finish.
  ~AccessLog();

  // A path, "stdout", or empty for none. Throws std::runtime_error, and then the old file stays in use.
  void open(const std::string& destination);
  // Takes whole lines.
  void submit(Bytes lines);
  [[nodiscard]] std::uint64_t dropped_lines() const;

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;  // The writer may be stuck for ever, and so outlive us.
};

}  // namespace proxy::log
