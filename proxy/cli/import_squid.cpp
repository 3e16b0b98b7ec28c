#include <fmt/format.h>

#include "proxy/cli/commands.hpp"
#include "proxy/squid/import.hpp"

namespace proxy::cli {

int import_squid(const std::string& file) {
  const squid::Draft draft = squid::import_conf(file);
  fmt::print("{}", draft.toml());
  if (std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write the config");
  for (const std::string& omission : draft.omissions())
    fmt::print(stderr, "not carried over: {}\n", omission);
  return 0;
}

}  // namespace proxy::cli
