// A pin while its command runs. Any thread may use it.
#pragma once

#include "proxy/pins/shelf.hpp"

namespace proxy::pins {

class Recording : Pinned {
 public:
  Recording(Shelf& shelf, Manifest manifest);

  Identity identify(const Asking& asking);
  // A short `document` waits in memory, in case the command goes on to use some of it as a token.
  void add(Record record, const std::vector<Issued>& issued,
           std::optional<std::string> document = std::nullopt);
  bool has_room_to_hold(std::size_t bytes);
  // A challenge has named where to get tokens.
  void note_realm(std::string key);
  bool is_realm(const std::string& key);

  // Either fails the pin.
  void note_problem(std::string problem);
  void note_tunnel(Bytes host, bool is_listed);

  struct Progress {
    std::size_t replies = 0;
    std::string problem;
  };
  Progress progress();
  // Waits for the disk, and throws std::runtime_error.
  PinPtr shelve(std::int64_t life_ms);

  const std::shared_ptr<Draft> draft;
  std::atomic<std::size_t> replies_under_way{0};

 private:
  std::optional<Identity> holder_of(const Credential& credential);
  [[nodiscard]] std::string problem() const;

  Shelf& shelf_;
  std::mutex mutex_;
  Manifest manifest_;
  std::map<std::string, std::size_t> places_;  // Of each request's record.
  std::map<std::size_t, std::string> held_;
  std::size_t held_bytes_ = 0;
  std::set<std::string> blobs_;
  std::map<std::string, std::optional<Identity>>
      holders_;  // By a secret's SHA-256. Unset for the user's own.
  std::set<std::string> realms_;
  std::set<std::string> unlisted_;
  std::string problem_;
};

}  // namespace proxy::pins
