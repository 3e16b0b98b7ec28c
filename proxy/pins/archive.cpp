#include "proxy/pins/archive.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>
#include <unistd.h>

namespace proxy::pins {
namespace {

using disk::kBlockBytes;
constexpr std::size_t kLastLineBytes = 65;
using Archive = std::unique_ptr<archive, int (*)(archive*)>;

std::uint64_t size_of_plain(int file) {
  struct stat status{};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
    throw std::runtime_error("an archive must be a plain file");
  return status.st_size;
}

void check(archive* from, la_ssize_t result) {
  if (result >= 0) return;
  const char* cause = archive_error_string(from);
  throw std::runtime_error(http::join("the archive: ", cause != nullptr ? cause : "it cannot be read"));
}

class ArchiveWriter : Pinned {
 public:
  explicit ArchiveWriter(int file) : file_(file) {
    check(tar_.get(), archive_write_set_format_pax_restricted(tar_.get()));
    check(tar_.get(), archive_write_open(tar_.get(), this, nullptr, &ArchiveWriter::put, nullptr));
  }
  // Or the library would pad an unfinished entry to its size.
  ~ArchiveWriter() { archive_write_fail(tar_.get()); }

  void begin(const std::string& name, std::uint64_t size) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0600);
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
    check(tar_.get(), archive_write_header(tar_.get(), entry.get()));
  }
  void write(Bytes bytes) { check(tar_.get(), archive_write_data(tar_.get(), bytes.data(), bytes.size())); }
  void add(Bytes name, Bytes text) {
    begin(std::string(name), text.size());
    write(text);
  }
  void finish() {
    check(tar_.get(), archive_write_close(tar_.get()));
    const std::string line = http::to_hex(hash_.finish()) + "\n";
    if (::write(file_, line.data(), line.size()) != kLastLineBytes || fsync(file_) != 0)
      disk::fail("write the archive");
  }

 private:
  static la_ssize_t put(archive* tar, void* self, const void* bytes, std::size_t size) {
    auto& writer = *static_cast<ArchiveWriter*>(self);
    const ssize_t count = ::write(writer.file_, bytes, size);
    if (count < 0) archive_set_error(tar, errno, "%s", std::strerror(errno));
    if (count > 0) writer.hash_.add({static_cast<const char*>(bytes), static_cast<std::size_t>(count)});
    return count;
  }

  int file_;
  http::Sha256 hash_;
  Archive tar_{archive_write_new(), archive_write_free};
};

void check_last_line(int file, std::uint64_t size, const OnBytes& on_bytes) {
  const auto read = [file](std::uint64_t first, std::size_t count) {
    std::string bytes(count, '\0');
    if (pread(file, bytes.data(), count, static_cast<off_t>(first)) < 0) disk::fail("read the archive");
    return bytes;
  };
  const std::uint64_t end = size - std::min(size, kLastLineBytes);
  http::Sha256 hash;
  for (std::uint64_t first = 0; first < end; first += kBlockBytes) {
    hash.add(read(first, std::min(kBlockBytes, end - first)));
    on_bytes(first / 2, size);
  }
  if (read(end, kLastLineBytes) != http::to_hex(hash.finish()) + "\n")
    throw std::runtime_error(
        "the archive is cut or altered, or is not a pin's: it does not end with its SHA-256");
}

class ArchiveReader {
 public:
  explicit ArchiveReader(int file) {
    check(tar_.get(), archive_read_support_format_tar(tar_.get()));
    check(tar_.get(), archive_read_open_fd(tar_.get(), file, kBlockBytes));
  }

  // Unset at the end.
  std::optional<std::string> next_name() {
    archive_entry* entry = nullptr;
    const int result = archive_read_next_header(tar_.get(), &entry);
    check(tar_.get(), result);
    if (result == ARCHIVE_EOF) return std::nullopt;
    const char* name = archive_entry_pathname(entry);
    if (name == nullptr || archive_entry_filetype(entry) != AE_IFREG)
      throw std::runtime_error("the archive holds more than plain files");
    size = archive_entry_size(entry);
    return name;
  }
  std::string read(std::size_t count) {
    std::string bytes(count, '\0');
    const la_ssize_t got = archive_read_data(tar_.get(), bytes.data(), count);
    check(tar_.get(), got);
    bytes.resize(got);
    return bytes;
  }
  std::string text_of(Bytes name, std::size_t most) {
    if (next_name() != name || size > most)
      throw std::runtime_error(http::join("the archive lacks its ", name));
    return read(size);
  }

  std::uint64_t size = 0;

 private:
  Archive tar_{archive_read_new(), archive_read_free};
};

}  // namespace

void write_archive(Pin& pin, int file, const OnBytes& on_bytes) {
  size_of_plain(file);
  if (!pin.lacking().empty()) throw std::runtime_error("this member lacks some of its files");
  ArchiveWriter out(file);
  out.add(kManifestFile, to_text(pin.manifest));
  out.add(kVerdictsFile, pin.verdicts());
  std::uint64_t done = 0;
  for (const auto& [blob, size] : pin.blobs) {
    out.begin(blob, size);
    for (std::uint64_t first = 0; first < size; first += kBlockBytes) {
      out.write(pin.read_block(blob, first));
      on_bytes(done + first, pin.bytes);
    }
    done += size;
  }
  out.finish();
}

Manifest read_archive(int file, Draft& draft, const OnBytes& on_bytes) {
  const std::uint64_t size = size_of_plain(file);
  check_last_line(file, size, on_bytes);
  ArchiveReader in(file);
  Manifest manifest = parse_manifest(in.text_of(kManifestFile, Manifest::kTextBytesMax));
  draft.take_room(bytes_of(manifest));
  write_whole(draft.folder / kVerdictsFile, in.text_of(kVerdictsFile, kVerdictsBytesMax));
  auto awaited = manifest.blobs();
  std::uint64_t done = 0;
  while (const auto name = in.next_name()) {
    const auto blob = awaited.extract(*name);
    if (!blob || blob.mapped() != in.size)
      throw std::runtime_error("the archive holds " + http::excerpt(*name) +
                               ", which its manifest does not list");
    BlobWriter writer(draft.folder);
    for (std::uint64_t first = 0; first < in.size; first += kBlockBytes) {
      writer.write(in.read(std::min(kBlockBytes, in.size - first)));
      on_bytes((size + done + first) / 2, size);
    }
    writer.finish(*name);
    done += in.size;
  }
  if (!awaited.empty()) throw std::runtime_error("the archive lacks the file " + awaited.begin()->first);
  return manifest;
}

}  // namespace proxy::pins
