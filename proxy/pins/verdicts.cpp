#include "proxy/pins/verdicts.hpp"

#include <nlohmann/json.hpp>

#include "proxy/pins/identity.hpp"

namespace proxy::pins {

// NOLINTBEGIN(misc-use-internal-linkage): the library finds these by their arguments' namespace.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Acceptance, record, reader)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ruling, root, key, at_ms, refuses)
// NOLINTEND(misc-use-internal-linkage)

Verdicts::Verdicts(const Manifest& manifest) : manifest_(manifest) {
  for (const Record& record : manifest.records) note_roots(record.reader);
}

void Verdicts::note_roots(const Identity& reader) {
  for (const std::string& principal : reader) rulings_[root_of(principal)];
}

std::vector<const Identity*> Verdicts::readers_within(std::size_t record, const Identity& shown) const {
  std::vector<const Identity*> readers{&manifest_.records.at(record).reader};
  for (auto at = accepted_.lower_bound({record, {}}); at != accepted_.end() && at->record == record; ++at)
    readers.push_back(&at->reader);
  std::erase_if(readers, [&shown](const Identity* reader) { return !std::ranges::includes(shown, *reader); });
  return readers;
}

bool Verdicts::is_refused(const Identity& reader) const {
  return std::ranges::any_of(reader, [this](const std::string& principal) {
    return std::ranges::any_of(rulings_.at(root_of(principal)),
                               [](const auto& one) { return one.second.refuses; });
  });
}

bool Verdicts::may_read(std::size_t record, const Identity& shown, std::int64_t now_ms) const {
  if (now_ms >= manifest_.expires_ms) return false;
  return manifest_.is_open_to_all ||
         std::ranges::any_of(readers_within(record, shown),
                             [this](const Identity* reader) { return !is_refused(*reader); });
}

const Ruling* Verdicts::ruling_on(const std::string& root, const std::string& key) const {
  const auto known = rulings_.find(root);
  return known != rulings_.end() && known->second.contains(key) ? &known->second.at(key) : nullptr;
}

std::vector<Verdict> Verdicts::refusals_in(const Hearing& hearing, bool was_reader,
                                           std::int64_t now_ms) const {
  // A repeated refusal is dated anew, in case another member has lifted the first.
  constexpr std::int64_t kRepeatMs = 10'000;
  const bool has_credential = std::ranges::any_of(hearing.shown, is_surely_credential);
  std::vector<Verdict> news;
  for (const std::string& principal : hearing.shown) {
    const std::string root = root_of(principal);
    // Elsewhere, only a 401 says that the credential itself is bad, and a token's says only that it is for
    // something else.
    const bool is_blamed =
        was_reader ? is_surely_credential(principal) || !has_credential
                   : hearing.status == 401 && is_surely_credential(principal) && principal == root;
    if (!is_blamed || !rulings_.contains(root)) continue;
    const std::string key = was_reader ? hearing.key : "";
    const Ruling* earlier = ruling_on(root, key);
    if (earlier == nullptr || !earlier->refuses || now_ms > earlier->at_ms + kRepeatMs)
      news.emplace_back(Ruling{root, key, std::max(now_ms, earlier != nullptr ? earlier->at_ms : 0), true});
  }
  return news;
}

std::vector<Verdict> Verdicts::judge(const Hearing& hearing, std::int64_t now_ms) const {
  const auto is_reader = [&](std::size_t record) { return !readers_within(record, hearing.shown).empty(); };
  const auto was_given = [&](std::size_t record) {
    return manifest_.records[record].status < 400 && is_reader(record);
  };
  const bool was_reader = std::ranges::any_of(hearing.records, was_given);
  // Hubs say that what is forbidden is not there.
  const bool refuses = hearing.status == 401 || hearing.status == 403 || hearing.status == 404;
  std::vector<Verdict> news = refuses ? refusals_in(hearing, was_reader, now_ms) : std::vector<Verdict>{};
  for (const std::size_t record : hearing.matched) {
    if (!is_reader(record) && hearing.status != 401) news.emplace_back(Acceptance{record, hearing.shown});
  }
  if (hearing.status >= 400 || !hearing.is_fresh || !was_reader) return news;
  for (const std::string& principal : hearing.shown) {
    for (const std::string& key : {hearing.key, std::string()}) {
      const Ruling* earlier = ruling_on(key.empty() ? principal : root_of(principal), key);
      if (earlier != nullptr && earlier->refuses)
        news.emplace_back(Ruling{earlier->root, key, std::max(now_ms, earlier->at_ms + 1), false});
    }
  }
  return news;
}

bool Verdicts::add(const Verdict& verdict) {
  if (const auto* acceptance = std::get_if<Acceptance>(&verdict)) {
    if (acceptance->record >= manifest_.records.size()) return false;
    note_roots(acceptance->reader);
    return accepted_.insert(*acceptance).second;
  }
  const auto& ruling = std::get<Ruling>(verdict);
  const Ruling* earlier = ruling_on(ruling.root, ruling.key);
  if (earlier != nullptr &&
      std::tie(ruling.at_ms, ruling.refuses) <= std::tie(earlier->at_ms, earlier->refuses))
    return false;
  rulings_[ruling.root][ruling.key] = ruling;
  return true;
}

std::vector<Verdict> Verdicts::all() const {
  std::vector<Verdict> verdicts(accepted_.begin(), accepted_.end());
  for (const auto& [root, by_key] : rulings_) {
    for (const auto& [key, ruling] : by_key) verdicts.emplace_back(ruling);
  }
  return verdicts;
}

std::string to_line(const Verdict& verdict) {
  return std::visit([](const auto& one) { return nlohmann::json(one).dump(); }, verdict);
}

std::optional<Verdict> parse_verdict(Bytes line) {
  try {
    const auto parsed = nlohmann::json::parse(line);
    return parsed.contains("root") ? Verdict(parsed.get<Ruling>()) : Verdict(parsed.get<Acceptance>());
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace proxy::pins
