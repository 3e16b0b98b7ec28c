#include "proxy/disk/disk.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <map>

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

// Uses nothing that it has stored. It is slow to say so, so that writers come while the disk evicts.
struct IdleOwner final : disk::Disk::Owner {
  bool is_in_use(disk::ObjectId /*id*/) override {
    std::this_thread::sleep_for(std::chrono::microseconds(300));
    return false;
  }
  void on_removed(const disk::Summary& /*object*/) override {}
  void before_shrinking(disk::Record /*record*/) override {}
  void migrate(disk::Catalog& /*catalog*/, const disk::Directory& /*in*/) override {}
  void on_index_closed() override {}
  void record_hits(disk::Catalog& /*catalog*/) override {}
  void close_idle_files() override {}
};

TEST(DiskSpace, NoWriterIsRefusedWhileThereIsSomethingToEvict) {
  std::string folder = testing::TempDir() + "sdproxy-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  std::atomic<int> refusals = 0;
  {
    IdleOwner owner;
    disk::Disk disk(folder, 16 * disk::kBlockBytes, owner, [](const std::string& /*line*/) {});
    disk.start();
    const auto write_objects = [&] {
      for (int count = 0; count < 100; ++count) {
        std::this_thread::sleep_for(std::chrono::microseconds(count % 7 * 200));
        const auto space = disk.reserve(disk::kBlockBytes);
        refusals += space ? 0 : 1;
        disk.await_index([id = disk.new_id()](disk::Catalog& catalog) {
          catalog.save({id, std::to_string(id), "", "", disk::kBlockBytes}, 0);
          catalog.add_extent(id, {0, disk::kBlockBytes});
        });
      }
    };
    std::array<std::jthread, 4> writers;
    for (std::jthread& writer : writers) writer = std::jthread(write_objects);
  }
  std::filesystem::remove_all(folder);
  EXPECT_EQ(refusals, 0);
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
