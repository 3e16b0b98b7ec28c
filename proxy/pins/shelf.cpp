#include "proxy/pins/shelf.hpp"

#include <unistd.h>

#include "proxy/log/log.hpp"

namespace proxy::pins {
namespace {

constexpr Bytes kRemoved = ".removed";
constexpr Bytes kSecretFile = "secret";
constexpr std::size_t kRemovedMax = 16384;

void remove_unfinished(const fs::path& folder) {
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (std::error_code stays; entry.path().extension() == kUnfinished) fs::remove_all(entry, stays);
  }
}

}  // namespace

std::int64_t unix_ms() { return std::chrono::system_clock::now().time_since_epoch() / Milliseconds(1); }
bool is_operator(std::uint32_t user) { return user == 0 || user == geteuid(); }

Draft::Draft(Shelf& shelf, std::uint32_t user)
    : owner(user), folder(shelf.folder_ / http::join(new_id(), kUnfinished)), shelf_(shelf) {
  if (!shelf.is_open())
    throw std::runtime_error(shelf.is_released_ ? "another process has taken over"
                                                : "pins need a disk that works: set cache.disk_path");
  if (fs::create_directories(shelf.folder_)) fs::permissions(shelf.folder_, fs::perms::owner_all);
  const std::scoped_lock one_at_a_time(shelf.changing_);
  // So that a job that holds stand-ins outlasts a restart.
  if (!fs::exists(shelf.folder_ / kSecretFile)) write_whole(shelf.folder_ / kSecretFile, shelf.own_secret_);
  shelf.check_count(owner);
  fs::create_directory(folder);
  const std::scoped_lock lock(shelf.mutex_);
  shelf.drafts_.insert(this);
}

Draft::~Draft() {
  std::error_code stays;
  fs::remove_all(folder, stays);
  const std::scoped_lock lock(shelf_.mutex_);
  shelf_.drafts_.erase(this);
  shelf_.publish();
}

void Draft::take_room(std::uint64_t bytes) {
  if (is_abandoned) throw std::runtime_error("the pin has been given up");
  const std::scoped_lock lock(shelf_.mutex_);
  const auto check = [bytes](Shelf::Usage usage, Bytes whose, Bytes key) {
    if (bytes > usage.limit - std::min(usage.limit, usage.bytes))
      throw std::runtime_error(
          http::join("there is no room: ", whose, " pins may take ", usage.limit, " bytes (", key, ")"));
  };
  if (!is_operator(owner)) check(shelf_.usage_of(owner), "one user's", "pins.user_bytes_max");
  const Shelf::Usage all = shelf_.usage_of(std::nullopt);
  check(all, "all", "pins.bytes_max");
  bytes_ += bytes;
  shelf_.room_.set_aside(all.bytes + bytes);
}

void Draft::give_room(std::uint64_t bytes) {
  const std::scoped_lock lock(shelf_.mutex_);
  bytes_ -= std::min(bytes, bytes_.load());
}

void Shelf::load(const fs::path& entry) {
  if (entry.extension() == kRemoved) {
    removed_[entry.stem()] =
        static_cast<std::int64_t>(sdp::parse_decimal(read_from(entry), INT64_MAX).value_or(0));
  } else if (is_id(entry.filename().string())) {
    remove_unfinished(entry);
    pins_.push_back(std::make_shared<Pin>(parse_manifest(read_from(entry / kManifestFile)), entry));
  } else if (entry.filename() == kSecretFile) {
    if (std::string secret = read_from(entry); secret.size() == own_secret_.size())
      own_secret_ = std::move(secret);
  }
}

void Shelf::open(const fs::path& folder, Room room) {
  const std::scoped_lock lock(mutex_);
  folder_ = folder;
  room_ = std::move(room);
  own_secret_ = http::random_bytes(32);
  try {
    if (fs::exists(folder)) remove_unfinished(folder);
    for (const auto& entry : fs::exists(folder) ? fs::directory_iterator(folder) : fs::directory_iterator()) {
      try {
        load(entry);
      } catch (const std::runtime_error& error) {
        log::warning(http::join("the pin in ", entry.path().string(), " is left out: ", error.what()));
      }
    }
    is_open_ = true;
  } catch (const std::runtime_error& error) {
    log::warning(http::join("there will be no pins: ", error.what()));
  }
  std::erase_if(pins_, [this](const PinPtr& pin) {
    std::error_code stays;
    return removed_.contains(pin->manifest.id) && fs::remove_all(pin->folder, stays) > 0;
  });
  publish();
}

void Shelf::configure(const Config& config) {
  const std::scoped_lock lock(mutex_);
  limits_ = config.pins;
  cluster_secrets_ = config.cluster.secrets;
}

void Shelf::publish() {
  std::ranges::sort(pins_, std::greater{},
                    [](const PinPtr& pin) { return std::tie(pin->manifest.created_ms, pin->manifest.id); });
  by_origin_.clear();
  for (const PinPtr& pin : pins_) {
    for (const std::string& origin : pin->origins) by_origin_[origin].push_back(pin);
  }
  is_empty_ = pins_.empty();
  room_.set_aside(usage_of(std::nullopt).bytes);
}

Shelf::Usage Shelf::usage_of(std::optional<std::uint32_t> user) const {
  const std::uint64_t disk = room_.limit ? room_.limit() : 0;
  const std::uint64_t for_all = std::min(disk, limits_.bytes_max.value_or(disk / 4 * 3));
  Usage usage{0, user ? std::min(for_all, limits_.user_bytes_max.value_or(for_all / 10)) : for_all};
  for (const PinPtr& pin : pins_)
    usage.bytes += user.value_or(pin->manifest.owner) == pin->manifest.owner ? pin->bytes : 0;
  for (const Draft* draft : drafts_)
    usage.bytes += user.value_or(draft->owner) == draft->owner ? draft->bytes() : 0;
  return usage;
}

Shelf::Usage Shelf::usage(std::uint32_t user) {
  const std::scoped_lock lock(mutex_);
  return usage_of(is_operator(user) ? std::nullopt : std::optional(user));
}

void Shelf::check_count(std::uint32_t user) {
  const std::scoped_lock lock(mutex_);
  const std::size_t own =
      std::ranges::count(pins_, user, [](const PinPtr& pin) { return pin->manifest.owner; });
  if (pins_.size() >= kPinsMax || (!is_operator(user) && own >= kPinsOfUserMax))
    throw std::runtime_error(http::join("there may be ", kPinsMax, " pins, and ", kPinsOfUserMax,
                                        " of one user's; remove one first"));
}

std::vector<PinPtr> Shelf::all() {
  const std::scoped_lock lock(mutex_);
  std::vector<PinPtr> pins = pins_;
  std::erase_if(pins, [now = unix_ms()](const PinPtr& pin) { return pin->manifest.expires_ms <= now; });
  return pins;
}

std::vector<PinPtr> Shelf::with_origin(Bytes origin) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_origin_.find(origin);
  return found != by_origin_.end() ? found->second : std::vector<PinPtr>{};
}

PinPtr Shelf::find(Bytes id) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(pins_, id, [](const PinPtr& pin) { return Bytes(pin->manifest.id); });
  return found != pins_.end() ? *found : nullptr;
}

std::map<std::string, std::int64_t> Shelf::removed() {
  const std::scoped_lock lock(mutex_);
  return removed_;
}

std::vector<std::string> Shelf::secrets() {
  const std::scoped_lock lock(mutex_);
  return cluster_secrets_.empty() ? std::vector{own_secret_} : cluster_secrets_;
}

PinPtr Shelf::shelve(Draft& draft, Manifest manifest) {
  const std::string text = to_text(manifest);
  if (text.size() > Manifest::kTextBytesMax)
    throw std::runtime_error("its replies' heads take more than 256 MiB");
  parse_manifest(text);  // A pin that no restart could read must fail now.
  const auto blobs = manifest.blobs();
  for (const auto& entry : fs::directory_iterator(draft.folder)) {
    if (const std::string name = entry.path().filename(); !blobs.contains(name) && name != kVerdictsFile)
      fs::remove(entry);
  }
  write_whole(draft.folder / kManifestFile, text);

  const std::scoped_lock one_at_a_time(changing_);
  if (PinPtr held = find(manifest.id)) return held;
  if (is_released_) throw std::runtime_error("another process has taken over");
  if (removed().contains(manifest.id)) throw std::runtime_error("it has been removed");
  const fs::path place = folder_ / manifest.id;
  fs::remove_all(place);  // One that could not be read.
  fs::rename(draft.folder, place);
  sync_folder(folder_);
  auto pin = std::make_shared<Pin>(std::move(manifest), place);
  const std::scoped_lock lock(mutex_);
  draft.bytes_ = 0;
  pins_.push_back(pin);
  publish();
  return pin;
}

void Shelf::remove(const std::string& id, std::optional<std::int64_t> until_ms) {
  const std::scoped_lock one_at_a_time(changing_);
  if (is_released_) throw std::runtime_error("another process has taken over");
  fs::create_directories(folder_);
  if (until_ms) write_whole(folder_ / http::join(id, kRemoved), std::to_string(*until_ms));
  const fs::path doomed = folder_ / http::join(id, kUnfinished);
  if (fs::exists(folder_ / id)) fs::rename(folder_ / id, doomed);
  sync_folder(folder_);
  std::unique_lock lock(mutex_);
  if (until_ms) removed_[id] = *until_ms;
  std::erase_if(pins_, [&id](const PinPtr& pin) { return pin->manifest.id == id; });
  publish();
  lock.unlock();
  fs::remove_all(doomed);
}

void Shelf::remove(const Pin& pin) {
  remove(pin.manifest.id,
         pin.manifest.is_for_cluster ? std::optional(pin.manifest.expires_ms) : std::nullopt);
}

void Shelf::tend() {
  std::unique_lock lock(mutex_);
  const std::vector<PinPtr> pins = pins_;
  std::vector<std::string> forgotten;
  for (const auto& [id, until_ms] : removed_) {
    if (until_ms <= unix_ms() || removed_.size() - forgotten.size() > kRemovedMax) forgotten.push_back(id);
  }
  for (const std::string& id : forgotten) removed_.erase(id);
  lock.unlock();
  for (const std::string& id : forgotten) fs::remove(folder_ / http::join(id, kRemoved));
  for (const PinPtr& pin : pins) {
    pin->manifest.expires_ms <= unix_ms() ? remove(pin->manifest.id, std::nullopt) : pin->save_verdicts();
  }
}

}  // namespace proxy::pins
