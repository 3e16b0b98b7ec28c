// Hugging Face gives a large file in two ways: as Xet's chunks, or whole. Its client takes the first, but by
// a race among its threads now and then the second. So a replay may be asked for the way that was not pinned.
#pragma once

#include <functional>
#include <optional>

#include "proxy/common.hpp"

namespace proxy::pins {

struct HubFile {
  // Unset unless the path resolves a file at a commit.
  static std::optional<HubFile> named_by(Bytes path);

  struct Description {
    std::string head;
    std::uint64_t size = 0;
    std::string xet_hash;
  };
  // Unset unless this page of the listing has it, with its hashes.
  [[nodiscard]] std::optional<Description> described_by(Bytes page, Bytes hub_url) const;
  // The paths of the listing's pages begin so.
  [[nodiscard]] std::string listing() const;
  // And those of the replies that give a token for its chunks.
  [[nodiscard]] std::string tokens() const;

  std::string repository;  // Its path in the API.
  std::string commit;
  std::string name;
};

bool is_hub_listing(Bytes path);
// Takes from a head, or from a listing, each offer of Xet for a file whose chunks are not `held`.
std::string without_empty_offers(Bytes text, const std::function<bool(Bytes xet_hash)>& held);

}  // namespace proxy::pins
