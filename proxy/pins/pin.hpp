// One pin that this proxy holds, or is getting. Any thread may use it.
#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "proxy/pins/blob.hpp"
#include "proxy/pins/choice.hpp"
#include "proxy/pins/stand_in.hpp"
#include "proxy/pins/verdicts.hpp"

namespace proxy::pins {

inline constexpr Bytes kManifestFile = "manifest";
inline constexpr Bytes kVerdictsFile = "verdicts";
inline constexpr std::size_t kVerdictsBytesMax = std::size_t{64} << 20;

struct Shown {
  Identity identity;
  // Set if it has a stand-in, of which the origin knows nothing: as much of the identity as that vouches for.
  std::optional<StandIn> vouched;
};

class Pin : Pinned {
 public:
  // Looks in the folder for its blobs and verdicts.
  Pin(Manifest described, fs::path own_folder);

  [[nodiscard]] std::vector<std::size_t> records_at(const std::string& key) const;
  // The key of the lists of a Xet file's chunks. Empty if it has none.
  [[nodiscard]] std::string key_of_xet_lists(Bytes xet_hash) const;
  // Unset if the URL has a stand-in that is not this pin's.
  std::optional<Shown> identify(const Asking& asking, const std::vector<std::string>& secrets,
                                std::int64_t now_ms);
  // Those that are here, and that `shown` may read.
  Records readable(const std::string& key, const Identity& shown, std::int64_t now_ms);
  // The same, for all keys that begin so.
  Records readable_under(Bytes prefix, const Identity& shown, std::int64_t now_ms);
  // The parts that are here of what the cache calls `object`, for one whom the origin has just let read it.
  Records parts_of(const std::string& key, Bytes object);

  // The origin has answered. True if a credential is newly refused.
  bool hear(const Hearing& hearing, std::int64_t now_ms);
  void note_issued(const std::vector<Issued>& issued, const Identity& holder, std::int64_t now_ms);
  bool refuses_its_maker();
  // As lines. Equal verdicts have an equal digest.
  std::string verdicts();
  std::uint64_t verdicts_digest();
  void merge_verdicts(Bytes lines);
  // Waits for the disk. It also takes in what another process has written, as during a takeover.
  void save_verdicts();

  std::set<std::string> lacking();
  bool lacks(const std::string& blob);
  void note_arrived(const std::string& blob);
  // Waits for the disk. A damaged blob is removed, so that a member's copy takes its place.
  std::string read_block(const std::string& blob, std::uint64_t position);

  const Manifest manifest;
  const fs::path folder;
  const std::map<std::string, std::uint64_t> blobs = manifest.blobs();
  const std::uint64_t bytes;
  const std::set<std::string> origins;
  std::atomic<bool> is_being_fetched{false};

 private:
  struct Holder {
    Identity identity;
    std::int64_t until_ms;
  };
  std::optional<Identity> holder_of(Bytes secret, std::int64_t now_ms);
  void add_lines(Bytes lines, bool are_saved);
  void add(const Verdict& verdict, bool is_saved);

  std::multimap<Bytes, std::size_t> by_key_;
  std::map<Bytes, Bytes> xet_lists_;
  std::mutex mutex_;
  Verdicts verdicts_{manifest};
  std::optional<std::uint64_t> digest_;
  std::string unsaved_;
  std::uint64_t journal_bytes_ = 0;
  std::mutex saving_;
  std::set<std::string> lacking_;
  std::unordered_map<std::string, Holder> holders_;  // Of what the origin has issued lately, by its SHA-256.
};
using PinPtr = std::shared_ptr<Pin>;

// What it takes of the room for pins.
std::uint64_t bytes_of(const Manifest& manifest);

}  // namespace proxy::pins
