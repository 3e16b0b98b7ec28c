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

bool is_xet_list(Bytes path);
// Empty if the range begins past the file's end. Unset if the lists do not tell.
std::optional<std::string> xet_list_for(Bytes range, std::vector<XetList> recorded);

}  // namespace proxy::pins
