// A stored reply but for its body, as the disk keeps it. docs/internals/disk-format.md lists the fields.
#pragma once

#include "proxy/disk/record.hpp"
#include "proxy/rfc9111/version.hpp"
#include "proxy/store/entry.hpp"

namespace proxy::store {

struct Description {
  std::shared_ptr<Entry> entry;  // It has no body yet.
  rfc9111::Version version;
  std::string trailers;
  bool digest_matched = false;
};

std::string describe(const Entry& entry);
// Unset if it cannot be read.
std::optional<Description> read_description(const disk::Record& record);
// Of an object that has none.
std::shared_ptr<Entry> entry_without_head(const rfc9111::Version& version);

}  // namespace proxy::store
