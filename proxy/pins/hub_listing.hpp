// Hugging Face's client takes a Xet file's description from the repository's listing. Now and then, by a race
// among its threads, it asks for it by HEAD, which the pinned run most likely did not. This answers that from
// the listing.
#pragma once

#include <optional>

#include "proxy/common.hpp"

namespace proxy::pins {

struct HubFile {
  // Unset unless the path resolves a file at a commit.
  static std::optional<HubFile> named_by(Bytes path);

  struct Description {
    std::string head;
    std::uint64_t size = 0;
  };
  // Unset unless this page of the listing has it, with its hashes.
  [[nodiscard]] std::optional<Description> described_by(Bytes page, Bytes hub_url) const;
  // The paths of the listing's pages begin so.
  [[nodiscard]] std::string listing() const;

  std::string repository;  // Its path in the API.
  std::string commit;
  std::string name;
};

}  // namespace proxy::pins
