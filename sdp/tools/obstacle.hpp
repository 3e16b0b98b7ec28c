#pragma once

#include <string>

namespace sdp {

// Why a preload cannot reach the program that execvp() would run, such as "is statically linked"; empty if it
// can.
std::string obstacle_to_preload(const std::string& command);

}  // namespace sdp
