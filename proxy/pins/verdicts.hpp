// Who may read a pin's records while their origin cannot be asked. This is the whole decision, and has no
// I/O.
//
// A record goes to whoever shows all that some request showed for which the origin gave those bytes. One
// refusal closes the whole pin to a credential, until the origin accepts it again where it refused it.
#pragma once

#include <variant>

#include "proxy/pins/manifest.hpp"

namespace proxy::pins {

struct Acceptance {
  std::size_t record = 0;
  Identity reader;
  auto operator<=>(const Acceptance&) const = default;
};

struct Ruling {
  std::string root;  // See identity.hpp.
  std::string key;   // Where it was made; empty for a URL that is not in the pin.
  std::int64_t at_ms = 0;
  bool refuses = false;
};

// Members that have had the same verdicts, in any order, decide alike.
using Verdict = std::variant<Acceptance, Ruling>;

// What the origin has just answered.
struct Hearing {
  std::string key;
  Identity shown;
  int status = 0;
  bool is_fresh = false;             // The answer was not a remembered one.
  std::vector<std::size_t> records;  // Those with its key and method.
  std::vector<std::size_t> matched;  // Those whose very bytes it gave.
};

class Verdicts {
 public:
  explicit Verdicts(const Manifest& manifest);

  [[nodiscard]] bool may_read(std::size_t record, const Identity& shown, std::int64_t now_ms) const;
  // What there is to add.
  [[nodiscard]] std::vector<Verdict> judge(const Hearing& hearing, std::int64_t now_ms) const;
  // False if it is no news.
  bool add(const Verdict& verdict);

  [[nodiscard]] bool is_refused(const Identity& reader) const;
  [[nodiscard]] std::vector<Verdict> all() const;

 private:
  [[nodiscard]] std::vector<const Identity*> readers_within(std::size_t record, const Identity& shown) const;
  [[nodiscard]] std::vector<Verdict> refusals_in(const Hearing& hearing, bool was_reader,
                                                 std::int64_t now_ms) const;
  [[nodiscard]] const Ruling* ruling_on(const std::string& root, const std::string& key) const;
  void note_roots(const Identity& reader);

  const Manifest& manifest_;
  std::set<Acceptance> accepted_;
  std::map<std::string, std::map<std::string, Ruling>>
      rulings_;  // By root and key. It has each reader's roots.
};

// One line. The second is unset for a torn one.
std::string to_line(const Verdict& verdict);
std::optional<Verdict> parse_verdict(Bytes line);

}  // namespace proxy::pins
