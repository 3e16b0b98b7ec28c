// This process's rules, read when its first socket needs them, and its log.
#pragma once

#include "sdp/preload/rules.hpp"

namespace sdp::preload {

inline constexpr int kLevelError = 9;
inline constexpr int kLevelAdvice = 8;
inline constexpr int kLevelConnections = 7;
inline constexpr int kLevelLinks = 3;

const Rules& rules();
inline bool logs(int level) { return level >= rules().log_level; }
// Errors are limited to ten a second.
void report(int level, const std::string& text);

}  // namespace sdp::preload
