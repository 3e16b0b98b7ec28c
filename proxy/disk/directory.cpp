#include "proxy/disk/directory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <fstream>

namespace proxy::disk {
namespace {

namespace fs = std::filesystem;

void write_format(const fs::path& file) {
  const std::string text = fmt::format("{}\n", Directory::kFormat);
  const sdp::UniqueFd out(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!out || write(out.get(), text.data(), text.size()) < 0 || fsync(out.get()) != 0)
    fail("write " + file.string());
}

}  // namespace

void Directory::claim() {
  if (!lock_) {
    std::error_code error;
    if (fs::create_directories(path_, error)) chmod(path_.c_str(), 0700);
    sdp::UniqueFd opened(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!opened && errno == ENOTDIR) throw std::runtime_error(path_.string() + " is not a directory");
    if (!opened && error) throw Fault("cannot make " + path_.string() + ": " + error.message());
    if (!opened) fail("open " + path_.string());
    if (flock(opened.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) fail("lock " + path_.string());
      throw std::runtime_error(path_.string() + " is in use by another sdproxy; give each its own directory");
    }
    lock_ = std::move(opened);
  }
  const bool has_format = check_format();
  if (!owner_) owner_.emplace(path_);
  if (!has_format) write_format(format_file());
  claimed_ = true;
  // SQLite would make it readable by all, and gives its journal the same mode.
  if (!sdp::UniqueFd(open(index().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)))
    fail("write " + index().string());
}

void Directory::keep() {
  if (!owner_ || owner_->keep()) return;
  release();
  throw Fault(path_.string() +
              " has been taken by an sdproxy on another host; give each node a directory on its own disk");
}

void Directory::inspect() const {
  if (access((path_ / "").c_str(), F_OK) != 0 && errno == ENOTDIR)
    throw std::runtime_error(path_.string() + " is not a directory");
  if (access(format_file().c_str(), R_OK) == 0) std::ignore = check_format();
}

bool Directory::check_format() const {
  const fs::path file = format_file();
  std::ifstream in(file);
  if (!in && errno != ENOENT) fail("read " + file.string());
  std::string word;
  in >> std::setw(32) >> word;
  if (in.bad()) fail("read " + file.string());
  // An empty file is what a crash leaves while it is being written.
  if (word.empty()) return false;
  const auto format = sdp::parse_decimal(word, UINT32_MAX);
  if (!format || *format == 0) throw std::runtime_error(file.string() + " does not hold a format's number");
  if (*format > kFormat) {
    throw std::runtime_error(fmt::format(
        "{} has format {}, which is newer than this sdproxy's {}; upgrade, or name another directory",
        path_.string(), *format, kFormat));
  }
  return *format == kFormat;
}

void Directory::remove_index() const {
  for (const char* suffix : {"-wal", ""}) unlink((index().string() + suffix).c_str());
}

fs::path Directory::folder_path(unsigned folder) const {
  return path_ / "objects" / fmt::format("{:02x}", folder);
}

fs::path Directory::file_of(ObjectId id) const {
  return folder_path(id % kFolders) / fmt::format("{:016x}-{:016x}", id, checksum(id, 0, "sdproxy"));
}

std::vector<ObjectId> Directory::files_in(unsigned folder) const {
  std::vector<ObjectId> ids;
  std::error_code error;
  for (fs::directory_iterator at(folder_path(folder), error), end; !error && at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    ObjectId id = 0;
    std::from_chars(name.data(), name.data() + name.size(), id, 16);
    if (file_of(id) == at->path()) ids.push_back(id);
  }
  return ids;
}

}  // namespace proxy::disk
