// Which of a pin's records answer a request. It does no I/O.
#pragma once

#include "proxy/pins/describe.hpp"
#include "proxy/rfc9111/conditional.hpp"

namespace proxy::pins {

using Records = std::vector<const Record*>;

// Some of a record's body.
struct Span {
  const Record* record;
  std::uint64_t offset;
  std::uint64_t count;
};

struct Choice {
  const Record* record = nullptr;  // Its head goes out.
  rfc9111::Slice slice;
  std::vector<Span> spans;
  bool is_xet_list = false;  // The spans are lists of other ranges, from which this one's must be made.
};

// `records` are those of its key that it may read.
std::optional<Choice> choose(const Asking& asking, Records records);
std::optional<Choice> choose_xet_lists(const Records& records);
// Unset unless they hold all of these bytes. They must be of one version of a file.
std::optional<std::vector<Span>> cover(Records parts, std::uint64_t first, std::uint64_t end);

}  // namespace proxy::pins
