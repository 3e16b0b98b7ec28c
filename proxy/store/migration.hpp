// Format 1 kept a member's stripes as an object apart from its copy, under a key of their own.
#pragma once

#include "proxy/disk/catalog.hpp"
#include "proxy/disk/directory.hpp"

namespace proxy::store {

// Joins each to its copy, or else gives it the plain key. Each is one commit, so it may be cut off anywhere.
void migrate_stripes(disk::Catalog& catalog, const disk::Directory& directory);

}  // namespace proxy::store
