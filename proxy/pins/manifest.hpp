// What a pin is: the replies that one command was sent. docs/internals/disk-format.md has its files.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "proxy/common.hpp"

namespace proxy::pins {

// Keyed hashes of what a request showed the origin. See identity.hpp.
using Identity = std::set<std::string>;

struct Record {
  std::string method;
  std::string key;
  std::string url;  // To show: it has no credential.
  std::string range;
  std::string accept;
  bool had_credential = false;
  Identity reader;  // Empty if it is open to all.

  int status = 0;
  std::string head;    // With no framing. That of a file's part is the whole file's.
  std::string sha256;  // Of the body, which names its blob. Empty if there is none.
  std::uint64_t size = 0;
  bool has_blanks = false;
  bool is_document = false;  // Its body was searched for secrets.

  bool is_of_file = false;  // Its body is that file's from `first`, and so serves other ranges.
  std::uint64_t first = 0;
  std::int64_t length = -1;  // Of the file, or what a HEAD was told. Negative if unknown.
  std::string validator;     // Set only if equal ones prove equal bytes, whoever asks.
  std::string object;        // What the cache called this version, if it stored it.
  std::string origin;        // The address; empty if a parent chose it.
  std::string origin_name;

  [[nodiscard]] bool is_of_download() const { return method == "GET" || method == "HEAD"; }
};

struct Manifest {
  static constexpr std::size_t kRecordsMax = 100'000;
  static constexpr std::size_t kTextBytesMax = std::size_t{256} << 20;

  // Each blob's size, by its name.
  [[nodiscard]] std::map<std::string, std::uint64_t> blobs() const;

  unsigned format = 1;
  std::string id;
  std::string name;
  std::uint32_t owner = 0;
  std::int64_t created_ms = 0;
  std::int64_t expires_ms = 0;
  bool is_for_cluster = false;
  bool is_open_to_all = false;  // By the word of the operator who imported it.
  std::string hash_key;         // For identities.
  std::vector<Record> records;
};

// Both end with a checksum. The second throws std::runtime_error at anything that the first would not write.
std::string to_text(const Manifest& manifest);
Manifest parse_manifest(Bytes text);

// Throws std::runtime_error.
void check_name(Bytes name);
bool is_id(Bytes text);
bool is_sha256(Bytes text);
std::string new_id();

}  // namespace proxy::pins
