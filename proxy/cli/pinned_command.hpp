// The command that `pin add` runs: through the port that the proxy has opened for it, and with its own caches
// empty.
#pragma once

#include <filesystem>

#include "proxy/cli/commands.hpp"

namespace proxy::cli {

class PinnedCommand : Pinned {
 public:
  PinnedCommand(const Config& config, const EnvOptions& options, const std::string& port);
  // Ends it, if it is still running.
  ~PinnedCommand();

  // Unset while it runs, and empty if it has ended well.
  const std::optional<std::string>& failure();

 private:
  std::filesystem::path caches_;
  pid_t process_ = 0;
  std::optional<std::string> failure_;
};

}  // namespace proxy::cli
