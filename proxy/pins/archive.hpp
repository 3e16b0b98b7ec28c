// A pin as one file: a tar archive, and after it a line with its SHA-256. Both calls wait for the disk, and
// throw std::runtime_error.
#pragma once

#include "proxy/pins/shelf.hpp"

namespace proxy::pins {

// Hears of bytes as they pass, and may throw.
using OnBytes = std::function<void(std::uint64_t bytes, std::uint64_t of)>;

void write_archive(Pin& pin, int file, const OnBytes& on_bytes);
// Leaves its blobs and verdicts in the draft.
Manifest read_archive(int file, Draft& draft, const OnBytes& on_bytes);

}  // namespace proxy::pins
