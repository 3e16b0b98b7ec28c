// What the disk keeps of one object. docs/internals/disk-format.md describes how.
#pragma once

#include <optional>
#include <stdexcept>
#include <vector>

#include "proxy/common.hpp"

namespace proxy::disk {

using ObjectId = std::uint64_t;

// No extent crosses a multiple of this, so checking one is a bounded read.
inline constexpr std::size_t kBlockBytes = std::size_t{1} << 20;
// A body up to this size is kept in the index, and a larger one in a file of its own.
inline constexpr std::size_t kInlineBytesMax = std::size_t{128} * 1024;
// Half of the largest file on ext4.
inline constexpr std::uint64_t kObjectBytesMax = std::uint64_t{1} << 43;

struct Extent {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  std::uint64_t checksum = 0;
  bool is_copy = false;  // It came from the member that owns it.
};

struct Record {
  ObjectId id = 0;
  std::string key;
  std::string variant;      // Tells apart the objects of one key.
  std::string description;  // The cache's own, and opaque here.
  std::optional<std::uint64_t> length;
  std::optional<std::string> content;  // Unset if the body is in a file.
  std::vector<Extent> extents;         // Of that file.
  bool is_striped = false;             // Its gaps are filled from the members that own them.
  bool has_head = true;                // If not, it has only been asked for by members.
};

// It covers the place too, so bytes that are whole but of another object or offset do not pass.
std::uint64_t checksum(ObjectId id, std::uint64_t offset, Bytes bytes);
std::uint64_t checksum(const Record& record);

// The disk is full, failing or read-only. The proxy goes on without it.
class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// We are out of descriptors or memory, which says nothing of what is on the disk.
class Shortage : public Fault {
 public:
  using Fault::Fault;
};

// Throws a Fault that names errno's cause.
[[noreturn]] void fail(const std::string& action);

}  // namespace proxy::disk
