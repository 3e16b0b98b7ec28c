#include "proxy/pins/pin.hpp"

#include "proxy/log/log.hpp"
#include "proxy/pins/xet_list.hpp"

namespace proxy::pins {
namespace {

std::set<std::string> origins_of(const Manifest& manifest) {
  std::set<std::string> origins;
  for (const Record& record : manifest.records)
    origins.insert(record.key.substr(0, record.key.find('/', Bytes("https://").size())));
  return origins;
}

}  // namespace

std::uint64_t bytes_of(const Manifest& manifest) {
  std::uint64_t total = 0;
  for (const auto& [blob, size] : manifest.blobs()) total += size;
  for (const Record& record : manifest.records)
    total += record.head.size() + record.key.size() + record.url.size();
  return total;
}

Pin::Pin(Manifest described, fs::path own_folder)
    : manifest(std::move(described)),
      folder(std::move(own_folder)),
      bytes(bytes_of(manifest)),
      origins(origins_of(manifest)) {
  for (std::size_t index = 0; index < manifest.records.size(); ++index) {
    const Record& record = manifest.records[index];
    by_key_.emplace(record.key, index);
    if (const Bytes file = xet_file_listed_by(record.key); !file.empty() && record.status == 200)
      xet_lists_.emplace(file, record.key);
  }
  for (const auto& [blob, size] : blobs) {
    if (std::error_code missing; fs::file_size(folder / blob, missing) != size_on_disk(size))
      lacking_.insert(blob);
  }
  save_verdicts();
}

std::vector<std::size_t> Pin::records_at(const std::string& key) const {
  std::vector<std::size_t> found;
  for (auto [at, end] = by_key_.equal_range(key); at != end; ++at) found.push_back(at->second);
  return found;
}

std::string Pin::key_of_xet_lists(Bytes xet_hash) const {
  const auto found = xet_lists_.find(xet_hash);
  return found != xet_lists_.end() ? std::string(found->second) : "";
}

std::optional<Identity> Pin::holder_of(Bytes secret, std::int64_t now_ms) {
  const std::string hash = http::sha256(secret);
  const std::scoped_lock lock(mutex_);
  const auto known = holders_.find(hash);
  return known != holders_.end() && now_ms < known->second.until_ms ? std::optional(known->second.identity)
                                                                    : std::nullopt;
}

std::optional<Shown> Pin::identify(const Asking& asking, const std::vector<std::string>& secrets,
                                   std::int64_t now_ms) {
  const auto read = [&](Bytes text, Bytes key) {
    return read_stand_in(text, manifest.id, key, secrets, now_ms / 1000);
  };
  // Else the hash of a secret query would do in its place.
  if (!asking.place.stand_in.empty() && !read(asking.place.stand_in, asking.place.key)) return std::nullopt;
  Shown shown;
  shown.identity = pins::identify(manifest.hash_key, asking.credentials, [&](const Credential& credential) {
    if (!is_stand_in(credential.secret)) return holder_of(credential.secret, now_ms);
    const auto stand_in =
        read(credential.secret, credential.kind == Credential::Link ? asking.place.key : "");
    if (stand_in) shown.vouched = stand_in;
    return stand_in ? std::optional(stand_in->holder) : std::nullopt;
  });
  if (!shown.vouched) return shown;
  Identity roots;
  for (const std::string& principal : shown.vouched->holder) roots.insert(root_of(principal));
  for (const std::string& principal : shown.identity) {
    if (!is_surely_credential(principal) || roots.contains(root_of(principal)))
      shown.vouched->holder.insert(principal);
  }
  return shown;
}

Records Pin::readable(const std::string& key, const Identity& shown, std::int64_t now_ms) {
  Records found;
  const std::scoped_lock lock(mutex_);
  for (const std::size_t index : records_at(key)) {
    const Record& record = manifest.records[index];
    if (!lacking_.contains(record.sha256) && verdicts_.may_read(index, shown, now_ms))
      found.push_back(&record);
  }
  return found;
}

Records Pin::readable_under(Bytes prefix, const Identity& shown, std::int64_t now_ms) {
  Records found;
  for (auto at = by_key_.lower_bound(prefix); at != by_key_.end() && at->first.starts_with(prefix);
       at = by_key_.upper_bound(at->first))
    std::ranges::copy(readable(std::string(at->first), shown, now_ms), std::back_inserter(found));
  return found;
}

Records Pin::parts_of(const std::string& key, Bytes object) {
  Records found;
  for (const std::size_t index : records_at(key)) {
    const Record& record = manifest.records[index];
    if (record.object == object && record.is_of_file && !record.has_blanks && !lacks(record.sha256))
      found.push_back(&record);
  }
  return found;
}

void Pin::add(const Verdict& verdict, bool is_saved) {
  // Refusals always have room.
  const bool has_room = is_saved || std::holds_alternative<Ruling>(verdict) ||
                        journal_bytes_ + unsaved_.size() < kVerdictsBytesMax / 2;
  if (!has_room || !verdicts_.add(verdict)) return;
  digest_.reset();
  if (!is_saved) http::append(unsaved_, to_line(verdict), "\n");
}

bool Pin::hear(const Hearing& hearing, std::int64_t now_ms) {
  bool refuses = false;
  const std::scoped_lock lock(mutex_);
  for (const Verdict& verdict : verdicts_.judge(hearing, now_ms)) {
    const auto* ruling = std::get_if<Ruling>(&verdict);
    refuses |= ruling != nullptr && ruling->refuses && !verdicts_.is_refused({ruling->root});
    add(verdict, false);
  }
  return refuses;
}

void Pin::note_issued(const std::vector<Issued>& issued, const Identity& holder, std::int64_t now_ms) {
  constexpr std::size_t kHoldersMax = 32768;
  const std::scoped_lock lock(mutex_);
  if (holders_.size() >= kHoldersMax) {
    std::erase_if(holders_, [now_ms](const auto& one) { return one.second.until_ms <= now_ms; });
    while (holders_.size() > kHoldersMax / 2) holders_.erase(holders_.begin());
  }
  for (const Issued& one : issued) {
    if (one.is_unguessable) holders_[http::sha256(one.secret)] = {holder, now_ms + (kStandInSeconds * 1000)};
  }
}

bool Pin::refuses_its_maker() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(manifest.records,
                             [this](const Record& record) { return verdicts_.is_refused(record.reader); });
}

std::string Pin::verdicts() {
  std::string lines;
  const std::scoped_lock lock(mutex_);
  for (const Verdict& verdict : verdicts_.all()) http::append(lines, to_line(verdict), "\n");
  digest_ = disk::checksum(0, 0, lines);
  return lines;
}

std::uint64_t Pin::verdicts_digest() {
  if (const std::scoped_lock lock(mutex_); digest_) return *digest_;
  return disk::checksum(0, 0, verdicts());
}

void Pin::add_lines(Bytes lines, bool are_saved) {
  while (!lines.empty()) {
    const Bytes line = http::take_until(lines, '\n');
    const auto verdict = line.empty() ? std::nullopt : parse_verdict(line);
    const std::scoped_lock lock(mutex_);
    if (verdict) add(*verdict, are_saved);
  }
}

void Pin::merge_verdicts(Bytes lines) { add_lines(lines, false); }

void Pin::save_verdicts() {
  const std::scoped_lock one_at_a_time(saving_);
  std::unique_lock lock(mutex_);
  const std::string lines = unsaved_;
  lock.unlock();
  // The first line end closes any line that a crash has torn.
  if (!lines.empty()) append_to(folder / kVerdictsFile, "\n" + lines);
  std::string written = read_from(folder / kVerdictsFile, journal_bytes_);
  written.resize(written.rfind('\n') + 1);
  add_lines(written, true);
  lock.lock();
  unsaved_.erase(0, lines.size());
  journal_bytes_ += written.size();
}

std::set<std::string> Pin::lacking() {
  const std::scoped_lock lock(mutex_);
  return lacking_;
}

bool Pin::lacks(const std::string& blob) {
  const std::scoped_lock lock(mutex_);
  return lacking_.contains(blob);
}

void Pin::note_arrived(const std::string& blob) {
  const std::scoped_lock lock(mutex_);
  lacking_.erase(blob);
}

std::string Pin::read_block(const std::string& blob, std::uint64_t position) {
  try {
    return pins::read_block(folder / blob, blobs.at(blob), position);
  } catch (const DamagedBlob& damage) {
    if (std::error_code gone; fs::remove(folder / blob, gone))
      log::warning(http::join("the pin ", manifest.name, " has lost a file: ", damage.what()));
    const std::scoped_lock lock(mutex_);
    lacking_.insert(blob);
    throw;
  }
}

}  // namespace proxy::pins
