// One large object's file: its bytes at their own offsets, and nothing else.
//
// Clients on this host are given descriptors of it, which they could keep. So the last File to close one that
// has been removed empties it, which frees its blocks and ends their access.
#pragma once

#include <atomic>
#include <filesystem>

#include "proxy/disk/record.hpp"
#include "sdp/base/unique_fd.hpp"

namespace proxy::disk {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

class File : Pinned {
 public:
  // What a change to the file by someone else would alter.
  struct Stamp {
    std::uint64_t inode = 0;
    std::uint64_t size = 0;
    std::int64_t changed_ns = 0;
    bool operator==(const Stamp&) const = default;
  };

  // These may wait for the disk, and throw a Fault.
  File(const std::filesystem::path& path, bool make_if_missing, bool is_bulk = false);
  // False if the bytes went past the page cache, as those of a bulk file do where they are aligned.
  bool write(std::uint64_t offset, Bytes bytes) const;  // NOLINT(modernize-use-nodiscard)
  // Whether the extent matches its checksum. It is then in the page cache.
  [[nodiscard]] bool check(ObjectId id, const Extent& extent) const;
  // The same, and leaves its bytes in `into`.
  [[nodiscard]] bool load(ObjectId id, const Extent& extent, char* into) const;
  // Past the page cache, into a block. Unset if that cannot be done for this extent.
  [[nodiscard]] std::optional<bool> load_directly(ObjectId id, const Extent& extent, char* block) const;
  // Brings the huge page around `offset` into the page cache. It is then much cheaper to send than small
  // ones.
  void load_huge_page(std::uint64_t offset) const;
  void sync() const;
  [[nodiscard]] Stamp stamp() const;
  // May wait too.
  ~File();
  // So that the next check() reads the disk itself.
  void forget_cached(const Extent& extent) const;

  // How many of these bytes, from the first, can be read with no wait for the disk.
  [[nodiscard]] std::size_t cached_bytes(std::uint64_t offset, std::size_t count) const;
  // 0 if the file has been cut or has failed.
  [[nodiscard]] std::size_t read(std::uint64_t offset, Buffer into) const;
  [[nodiscard]] std::size_t read(std::uint64_t offset, Pieces into) const;
  [[nodiscard]] int descriptor() const { return file_.get(); }

 private:
  // Counts the Files of one path.
  class Use : Pinned {
   public:
    explicit Use(const std::string& path);
    ~Use() { end(); }
    // True if this was the last.
    bool end();

   private:
    const std::string* path_;
  };

  std::string path_;
  Use use_{path_};
  sdp::UniqueFd file_;
  sdp::UniqueFd direct_;  // Some file systems give none.
};

}  // namespace proxy::disk
