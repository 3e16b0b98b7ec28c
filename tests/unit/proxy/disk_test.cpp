#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <map>

#include "proxy/disk/catalog.hpp"
#include "proxy/disk/health.hpp"

namespace proxy {
namespace {

TEST(Catalog, AgreesWithAModelThroughSavesExtentsAndRemovals) {
  EXPECT_TRUE(rc::check([](const std::vector<std::tuple<std::uint8_t, std::uint8_t, std::uint8_t>>& steps) {
    std::map<disk::ObjectId, std::map<std::uint64_t, std::uint64_t>> model;
    disk::Catalog catalog(":memory:", [&model](const disk::Summary& removed) { model.erase(removed.id); });
    for (const auto& [action, object, place] : steps) {
      const disk::ObjectId id = 1 + (object % 6);
      const disk::Extent extent{(place % 8) * disk::kBlockBytes, 1 + std::uint64_t{place}, action};
      if (action % 5 == 0) {
        // Two ids share each key, so that one replaces the other.
        catalog.save({id, std::to_string(id % 3), "", "", 8 * disk::kBlockBytes}, 0);
        model.try_emplace(id);
      } else if (action % 5 == 1) {
        catalog.remove_extent(id, extent.first);
        if (model.contains(id)) model[id].erase(extent.first);
      } else {
        catalog.add_extent(id, extent);
        if (model.contains(id)) model[id][extent.first] = extent.count;
      }
    }
    RC_ASSERT(catalog.totals().objects == model.size() && model.size() <= 3U);
    for (const auto& [id, wanted] : model) {
      std::map<std::uint64_t, std::uint64_t> found;
      std::uint64_t held = 0;
      const disk::Record record = catalog.load(id).value_or(disk::Record{});
      for (const disk::Extent& extent : record.extents) held += found[extent.first] = extent.count;
      RC_ASSERT(record.id == id && found == wanted &&
                catalog.summary(id).value_or(disk::Summary{}).held_bytes == held);
    }
  }));
}

TEST(Checksum, BindsBytesToTheirObjectAndPlace) {
  EXPECT_NE(disk::checksum(1, 0, "bytes"), disk::checksum(2, 0, "bytes"));
  EXPECT_NE(disk::checksum(1, 0, "bytes"), disk::checksum(1, 5, "bytes"));
}

TEST(DiskHealth, OneKindOfLossDoesNotSilenceAnother) {
  std::vector<std::string> lines;
  disk::Health health([&lines](const std::string& line) { lines.push_back(line); });
  health.on_loss(disk::Health::Damage, "a record");
  health.on_loss(disk::Health::Damage, "another record");
  health.on_loss(disk::Health::Index, "the whole index");
  ASSERT_EQ(lines.size(), 2);
  EXPECT_TRUE(lines.back().ends_with("the whole index"));
  EXPECT_EQ(health.errors(disk::Health::Damage), 2);
}

}  // namespace
}  // namespace proxy
