#include "proxy/log/log.hpp"

#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <future>

namespace proxy::log {

void start() {
  spdlog::init_thread_pool(1024, 1);
  spdlog::set_default_logger(spdlog::create_async_nb<spdlog::sinks::stderr_sink_mt>("sdproxy"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
}

void stop(int exit_status) {
  const auto logger = spdlog::default_logger();  // Freed only once its thread has been joined.
  const auto stopped = std::async(std::launch::async, spdlog::shutdown);
  // The stuck thread holds stderr's lock, so even an orderly exit would wait for it.
  if (stopped.wait_for(std::chrono::seconds(1)) == std::future_status::timeout) std::_Exit(exit_status);
}

void set_level(const std::string& level) { spdlog::set_level(spdlog::level::from_str(level)); }

void debug(Bytes text) { spdlog::debug(text); }
void info(Bytes text) { spdlog::info(text); }
void warning(Bytes text) { spdlog::warn(text); }
void error(Bytes text) { spdlog::error(text); }

}  // namespace proxy::log
