#include <fmt/format.h>

#include "proxy/cli/commands.hpp"
#include "proxy/cli/obstacles.hpp"
#include "proxy/io/channel.hpp"
#include "proxy/server/tls_files.hpp"

namespace proxy::cli {
namespace {

// Measured by bench/memory, and rounded up.
constexpr std::size_t kConnectionStateBytes = 1024;
constexpr std::size_t kQueuePairBytes = std::size_t{10} * 1024;
constexpr std::size_t kRequestStateBytes = 4096;

void print_row(Bytes what, std::size_t bytes, const std::string& how) {
  fmt::print("#   {:<22}{:>10.1f} MiB  {}\n", what, static_cast<double>(bytes) / (1 << 20), how);
}

}  // namespace

int check(const Config& config) {
  for (const std::string& warning : TlsFiles::load(config).warnings)
    fmt::print(stderr, "sdproxy: {}\n", warning);
  const auto& sdp = config.sdp;
  const std::size_t reserved =
      sdp::Stream::ring_bytes(sdp.ring_min, sdp.buffer_bytes) + Channel::kReservedBytes;
  const std::size_t admitted = std::min(config.server.connections_max, sdp.memory_bytes_max / reserved);
  const std::size_t pools = sdp.pool_bytes_max() * config.server.workers;
  const std::size_t each = kConnectionStateBytes + kQueuePairBytes + kRequestStateBytes;
  const std::size_t cache = config.cache.memory_limit();

  fmt::print("{}\n# Worst-case memory. These are ceilings: only data that really waits takes any.\n",
             to_toml(config));
  print_row("connections' buffers", sdp.memory_bytes_max, "sdp.memory_bytes_max");
  print_row("connections' state", admitted * each,
            fmt::format("{} busy, each on its own queue pair", admitted));
  print_row("pinned pools", pools, fmt::format("{} workers, for each RDMA device", config.server.workers));
  print_row("cache", cache, "cache.memory_bytes_max");
  print_row("total", sdp.memory_bytes_max + (admitted * each) + pools + cache, "with heads of ordinary size");
  fmt::print("# Each SDP connection reserves {} KiB of the budget, so {} can be admitted.\n", reserved / 1024,
             admitted);
  std::vector<std::string> problems = obstacles_to_start(config);
  problems.insert(problems.end(), config.flaws.begin(), config.flaws.end());
  std::fflush(stdout);
  for (const std::string& problem : problems) fmt::print(stderr, "sdproxy: {}\n", problem);
  return problems.empty() ? 0 : kBadUsage;
}

}  // namespace proxy::cli
