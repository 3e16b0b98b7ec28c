#include "proxy/pins/recording.hpp"

#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "proxy/pins/stand_in.hpp"

namespace proxy::pins {

// A worker may be the last to hold the draft, and must not wait for its files to go.
Recording::Recording(Shelf& shelf, Manifest manifest)
    : draft(new Draft(shelf, manifest.owner),
            [&shelf](Draft* ended) { shelf.threads.post([last = std::shared_ptr<Draft>(ended)] {}); }),
      shelf_(shelf),
      manifest_(std::move(manifest)) {
  manifest_.id = new_id();
  manifest_.hash_key = new_id();
}

std::optional<Identity> Recording::holder_of(const Credential& credential) {
  const auto [known, is_new] = holders_.try_emplace(http::sha256(credential.secret));
  if (!is_new || credential.kind == Credential::Link || credential.secret.size() < kEchoedBytesMin)
    return known->second;
  // It may be a token of a kind that we do not know.
  for (auto& [index, document] : held_) {
    Record& record = manifest_.records[index];
    if (document.find(credential.secret) == std::string::npos) continue;
    boost::replace_all(document, credential.secret, blank_for(""));
    record.has_blanks = true;
    record.is_of_file = false;
    known->second = identity_through(record.reader, record.key);
  }
  return known->second;
}

Identity Recording::identify(const Asking& asking) {
  const std::scoped_lock lock(mutex_);
  return pins::identify(manifest_.hash_key, asking.credentials, std::bind_front(&Recording::holder_of, this));
}

bool Recording::has_room_to_hold(std::size_t count) {
  constexpr std::size_t kEachBytesMax = 16384;
  constexpr std::size_t kAllBytesMax = std::size_t{8} << 20;
  const std::scoped_lock lock(mutex_);
  return count > 0 && count <= kEachBytesMax && held_bytes_ < kAllBytesMax;
}

void Recording::add(Record record, const std::vector<Issued>& issued, std::optional<std::string> document) {
  const std::scoped_lock lock(mutex_);
  // What the user had before any reply stays theirs.
  for (const Issued& one : issued)
    holders_.try_emplace(http::sha256(one.secret), identity_through(record.reader, record.key));
  if (!document && record.size > 0 && !blobs_.insert(record.sha256).second) draft->give_room(record.size);
  std::vector<Record>& records = manifest_.records;
  if (records.size() == Manifest::kRecordsMax) {
    problem_ = http::join("a pin may have ", Manifest::kRecordsMax, " replies");
    return;
  }
  const auto [place, is_new] = places_.emplace(
      http::sha256(http::join(record.method, " ", record.key, "\n", record.range, "\n", record.accept, "\n",
                              record.had_credential, boost::join(record.reader, " "))),
      records.size());
  if (is_new) records.emplace_back();
  Record& kept = records[place->second];
  const bool is_worse = record.status >= 400 || (record.size < kept.size && !kept.validator.empty() &&
                                                 record.validator == kept.validator);
  if (!is_new && kept.status < 400 && is_worse) return;
  kept = std::move(record);
  held_.erase(place->second);
  held_bytes_ += document ? document->size() : 0;
  if (document) held_[place->second] = std::move(*document);
}

void Recording::note_realm(std::string key) {
  const std::scoped_lock lock(mutex_);
  if (realms_.size() < Manifest::kRecordsMax) realms_.insert(std::move(key));
}

bool Recording::is_realm(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  return realms_.contains(key.substr(0, key.find('?')));
}

void Recording::note_problem(std::string problem) {
  const std::scoped_lock lock(mutex_);
  if (problem_.empty()) problem_ = std::move(problem);
}

void Recording::note_tunnel(Bytes host, bool is_listed) {
  constexpr std::size_t kNamedMax = 64;
  if (is_listed)
    return note_problem(
        http::join("traffic to ", host, " went past the cache in a tunnel. It must be HTTP/1.1, ",
                   "and the CA in https.ca_path must cover it (`sdproxy ca init` or `ca renew`)"));
  const std::scoped_lock lock(mutex_);
  if (unlisted_.size() < kNamedMax) unlisted_.emplace(host);
}

std::string Recording::problem() const {
  if (unlisted_.empty()) return problem_;
  return http::join(
      problem_, problem_.empty() ? "" : "; ",
      "traffic went past the cache; list these hosts under [[sites]]: ", boost::join(unlisted_, ", "));
}

Recording::Progress Recording::progress() {
  const std::scoped_lock lock(mutex_);
  // A tunnel does not stop the command, so that all the hosts to list are named at once.
  return {manifest_.records.size(), problem_.empty() ? "" : problem()};
}

PinPtr Recording::shelve(std::int64_t life_ms) {
  std::unique_lock lock(mutex_);
  if (const std::string cause = problem(); !cause.empty()) throw std::runtime_error(cause);
  Manifest manifest = manifest_;
  const auto held = held_;
  lock.unlock();
  if (std::ranges::none_of(manifest.records, &Record::is_of_download))
    throw std::runtime_error(
        "the command fetched nothing through the proxy. It may have all that it needs, or ignore "
        "https_proxy");
  for (const auto& [index, document] : held) {
    BlobWriter writer(draft->folder);
    writer.write(document);
    Record& record = manifest.records[index];
    record.sha256 = writer.finish();
    record.size = document.size();
  }
  draft->give_room(UINT64_MAX);
  draft->take_room(bytes_of(manifest));
  manifest.created_ms = unix_ms();
  manifest.expires_ms = manifest.created_ms + life_ms;
  return shelf_.shelve(*draft, std::move(manifest));
}

}  // namespace proxy::pins
