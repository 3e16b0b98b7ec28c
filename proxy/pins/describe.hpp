// Makes the record of a request and its reply. It does no I/O.
#pragma once

#include "proxy/pins/blanking.hpp"
#include "proxy/pins/hub_listing.hpp"

namespace proxy::pins {

// What is worked out once for a request.
struct Asking {
  Asking(const sites::Sites& all_sites, const http::Request& asked, bool parent_takes_login);

  const sites::Sites& sites;
  const http::Request& request;
  const sites::Site& site;
  Place place;
  std::vector<Credential> credentials;
  std::string range;
  std::string accept;
  std::optional<HubFile> hub_file;
};

// A larger one is a file.
inline constexpr std::size_t kDocumentBytesMax = std::size_t{16} << 20;

// A reply that is made for the occasion, and so may hold secrets. A file is never changed.
bool is_document(const Asking& asking, const http::Response& reply);
bool is_token_service(const Asking& asking);
// All but its reader, its origin and its body. `length` is what the head says.
Record describe(const Asking& asking, const http::Response& reply, std::optional<std::uint64_t> length,
                Blanker& blanker);
// Once the body is known.
void set_body(Record& record, const Asking& asking, std::string sha256, std::uint64_t size);
// Whether the origin, in giving `seen`, gave all that `pinned` holds.
bool gives_the_same(const Record& seen, const Record& pinned);

}  // namespace proxy::pins
