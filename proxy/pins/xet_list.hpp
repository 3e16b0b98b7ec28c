// Xet's client asks for a file's list of chunks in ranges whose sizes follow its speed, so a replay is asked
// for other ranges than were recorded. This makes any range's list from those.
#pragma once

#include <optional>
#include <vector>

#include "proxy/common.hpp"

namespace proxy::pins {

struct XetList {
  Bytes range;       // As it was asked for.
  std::string json;  // Empty if the range was past the file's end.
};

// What a list says.
struct XetPlan {
  // Bytes of a xorb, which begin with a chunk.
  struct Source {
    std::string url;
    std::uint64_t first = 0;
    std::uint64_t end = 0;
  };
  // Counted from its source's first.
  struct Term {
    std::size_t source = 0;
    std::size_t first_chunk = 0;
    std::size_t end_chunk = 0;
  };
  std::vector<Source> sources;
  std::vector<Term> terms;
  std::uint64_t skipped_bytes = 0;  // Of the first term.
};

// The hash of the file that the path lists. Empty if it is no list's.
Bytes xet_file_listed_by(Bytes path);
// Empty if the range begins past the file's end. Unset if the lists do not tell.
std::optional<std::string> xet_list_for(Bytes range, std::vector<XetList> recorded);
// Unset if it is no list, or lacks a term's source.
std::optional<XetPlan> plan_of(Bytes list);

}  // namespace proxy::pins
