// The cache's directory: its lock, its format, and the names in it. Every call may wait for the disk.
#pragma once

#include <filesystem>

#include "proxy/disk/owner_file.hpp"
#include "proxy/disk/record.hpp"
#include "sdp/base/unique_fd.hpp"

namespace proxy::disk {

class Directory {
 public:
  static constexpr unsigned kFormat = 2;
  static constexpr unsigned kFolders = 256;

  explicit Directory(std::filesystem::path path) : path_(std::move(path)) {}

  // Makes it if it is missing, and locks it. Throws a Fault if it cannot be written, and any other
  // std::runtime_error if it is not for us to use.
  void claim();
  void release() {
    claimed_ = false;
    owner_.reset();
    lock_.reset();
  }
  // Every two seconds. Throws a Fault, and releases it, if another host has taken it.
  void keep();
  // Changes nothing. Throws std::runtime_error if it is no directory, or of a format that we cannot read.
  void inspect() const;
  [[nodiscard]] bool is_claimed() const { return claimed_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path index() const { return path_ / "sdproxy-index.sqlite"; }
  void remove_index() const;
  // The name holds a checksum of the id, by which we know a file for our own even when the index is lost.
  [[nodiscard]] std::filesystem::path file_of(ObjectId id) const;
  [[nodiscard]] std::vector<ObjectId> files_in(unsigned folder) const;

 private:
  [[nodiscard]] std::filesystem::path folder_path(unsigned folder) const;
  [[nodiscard]] std::filesystem::path format_file() const { return path_ / "sdproxy-format"; }
  // False unless the present one has been written.
  [[nodiscard]] bool check_format() const;

  std::filesystem::path path_;
  sdp::UniqueFd lock_;
  std::optional<OwnerFile> owner_;
  bool claimed_ = false;
};

}  // namespace proxy::disk
