#include "proxy/pins/manifest.hpp"

#include <nlohmann/json.hpp>

#include "proxy/disk/record.hpp"
#include "proxy/http/digest.hpp"
#include "proxy/http/response.hpp"

namespace proxy::pins {

// NOLINTBEGIN(misc-use-internal-linkage): the library finds these by their arguments' namespace.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Record, method, key, url, range, accept, had_credential, reader, status,
                                   head, sha256, size, has_blanks, is_document, is_of_file, first, length,
                                   validator, object, origin, origin_name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, format, id, name, owner, created_ms, expires_ms, is_for_cluster,
                                   is_open_to_all, hash_key, records)
// NOLINTEND(misc-use-internal-linkage)

namespace {

constexpr std::size_t kIdDigits = 32;
constexpr std::size_t kSha256Digits = 64;

bool is_hex(Bytes text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == Bytes::npos;
}

bool has_sound_head(const Record& record) {
  http::Response head;
  return head.gather(record.head) == record.head.size() && head.complete() && !head.parse(true) &&
         head.status == record.status && !head.is_interim() &&
         std::ranges::none_of(head.fields, &http::Field::hop_by_hop);
}

bool is_sound(const Record& record) {
  const bool fits_its_file = record.first <= disk::kObjectBytesMax && record.length >= 0 &&
                             record.first + record.size <= static_cast<std::uint64_t>(record.length);
  return (record.size == 0 ? record.sha256.empty() : is_sha256(record.sha256)) &&
         record.size <= disk::kObjectBytesMax && (!record.is_of_file || fits_its_file) &&
         (record.key.starts_with("http://") || record.key.starts_with("https://")) && has_sound_head(record);
}

}  // namespace

bool is_id(Bytes text) { return is_hex(text, kIdDigits); }
bool is_sha256(Bytes text) { return is_hex(text, kSha256Digits); }
std::string new_id() { return http::to_hex(http::random_bytes(kIdDigits / 2)); }

void check_name(Bytes name) {
  const auto is_allowed = [](char c) {
    return http::is_alphanumeric(c) || Bytes("._-").find(c) != Bytes::npos;
  };
  if (name.empty() || name.size() > 64 || !std::ranges::all_of(name, is_allowed))
    throw std::runtime_error(
        http::excerpt(name) +
        " cannot name a pin: use up to 64 letters, digits, dots, dashes and underscores");
}

std::map<std::string, std::uint64_t> Manifest::blobs() const {
  std::map<std::string, std::uint64_t> sizes;
  for (const Record& record : records) {
    if (record.size > 0) sizes.emplace(record.sha256, record.size);
  }
  return sizes;
}

std::string to_text(const Manifest& manifest) {
  const std::string json =
      nlohmann::json(manifest).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return http::join(json, "\n", http::to_hex(http::sha256(json)), "\n");
}

Manifest parse_manifest(Bytes text) {
  const Bytes json = http::take_until(text, '\n');
  if (text != http::to_hex(http::sha256(json)) + "\n") throw std::runtime_error("its manifest is damaged");
  Manifest manifest;
  try {
    const auto parsed = nlohmann::json::parse(json);
    if (parsed.at("format") != manifest.format) throw std::runtime_error("it was made by a newer release");
    parsed.get_to(manifest);
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(http::join("its manifest cannot be read: ", error.what()));
  }
  check_name(manifest.name);
  if (!is_id(manifest.id) || manifest.records.size() > Manifest::kRecordsMax)
    throw std::runtime_error("its manifest is not a pin's");
  const auto sizes = manifest.blobs();
  for (const Record& record : manifest.records) {
    if (!is_sound(record) || (record.size > 0 && sizes.at(record.sha256) != record.size))
      throw std::runtime_error("its manifest has a bad entry for " + http::excerpt(record.url));
  }
  return manifest;
}

}  // namespace proxy::pins
