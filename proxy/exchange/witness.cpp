#include "proxy/exchange/witness.hpp"

#include <re2/re2.h>

#include "proxy/upkeep/pin_sync.hpp"

namespace proxy::exchange {
namespace {

// What has been read of a body already, and then the rest. With a `copy`, all of it goes there too.
class WatchedBody final : public BodySource {
 public:
  WatchedBody(Bytes start, BodySource& rest, pins::BlobSink* copy)
      : start_(start), rest_(rest), copy_(copy) {}

  bool has_input() override { return has_room() && (!start_.empty() || rest_.has_input()); }
  std::size_t read(Buffer into) override {
    if (!has_room()) return 0;
    const std::size_t count = start_.empty() ? rest_.read(into) : start_.copy(into.data(), into.size());
    start_.remove_prefix(std::min(count, start_.size()));
    if (copy_ != nullptr) copy_->append({into.data(), count});
    given_ += count;
    return count;
  }
  bool done() override { return start_.empty() && rest_.done(); }
  const char* problem() override {
    if (copy_ != nullptr && copy_->failed()) return copy_->problem();
    return start_.empty() ? rest_.problem() : nullptr;
  }
  [[nodiscard]] Bytes trailers() const override { return rest_.trailers(); }
  [[nodiscard]] std::size_t limit(std::size_t most) const override {
    return start_.empty() ? rest_.limit(most) : std::min(most, start_.size());
  }
  void advance(std::size_t /*count*/) override {}
  [[nodiscard]] std::uint64_t activity() const override { return rest_.activity() + given_; }
  [[nodiscard]] Duration patience() const override { return rest_.patience(); }
  bool tend() override { return rest_.tend(); }

 private:
  bool has_room() { return copy_ == nullptr || copy_->flush(); }

  Bytes start_;
  BodySource& rest_;
  pins::BlobSink* copy_;
  std::uint64_t given_ = 0;
};

std::optional<std::string> realm_of(const http::Response& challenge, const sites::Sites& sites) {
  static const re2::RE2 realm(R"re((?i)bearer .*realm="([^"?]+))re");
  std::string text;
  http::Url url;
  if (!re2::RE2::PartialMatch(challenge.combined("www-authenticate").value_or(""), realm, &text) ||
      url.parse_absolute(text))
    return std::nullopt;
  return pins::Place(sites::or_unlisted(sites::site_of(sites, url.host)), url).key;
}

}  // namespace

bool Witness::needs_document() const {
  const auto is_guarded_document = [this](const Standing& standing) {
    return std::ranges::any_of(standing.pin->records_at(record_.key), [&standing](std::size_t index) {
      const pins::Record& pinned = standing.pin->manifest.records[index];
      return pinned.is_document && !pinned.reader.empty();
    });
  };
  return pins::is_document(asking_, seen_) &&
         (recording_ != nullptr || std::ranges::any_of(standings_, is_guarded_document));
}

void Witness::describe(const ReplyHead& head) {
  seen_.is_immutable = context_.request.is_immutable;
  record_ = pins::describe(asking_, seen_, head.length, blanker_);
  if (recording_ == nullptr) return;
  record_.reader = recording_->identify(asking_);
  const store::EntryPtr& entry = answer_.stored.entry;
  if (const auto origin = entry ? entry->origin : answer_.fetch->origin()) {
    record_.origin = origin->address.text();
    record_.origin_name = origin->full_name;
  }
  if (entry && record_.status == 200) record_.object = lookup::name_of_object(entry->body->key());
  if (const auto realm = realm_of(seen_, asking_.sites)) recording_->note_realm(*realm);
}

void Witness::take_document(const pins::TextSink& gathered, bool is_whole) {
  const bool is_known = std::ranges::any_of(standings_, [this](const Standing& standing) {
    return std::ranges::any_of(standing.pin->records_at(record_.key), [&standing](std::size_t index) {
      return standing.pin->manifest.records[index].has_blanks;
    });
  });
  const bool gives_tokens = asking_.site.uncached_paths.matches(asking_.place.path) ||
                            asking_.site.service_paths.matches(asking_.place.path) ||
                            (recording_ != nullptr ? recording_->is_realm(record_.key) : is_known);
  std::string blanked = blanker_.document(gathered.text, gives_tokens);
  if (is_whole) {
    document_ = std::move(blanked);
    record_.is_document = true;
    record_.has_blanks = blanker_.has_blanked;
    pins::set_body(record_, asking_, http::to_hex(http::sha256(document_)), document_.size());
  } else if (recording_ != nullptr && gathered.failed() &&
             (gathered.lacks_memory() || blanked != gathered.text)) {
    recording_->note_problem(http::join(
        record_.url, " cannot be kept: ",
        gathered.lacks_memory() ? "memory is short" : "it has signed links, and is larger than 16 MiB"));
  }
}

Task<Done> Witness::tell_pins(const ReplyHead& head) {
  using enum log::CacheResult;
  const log::CacheResult result = context_.trail.cache;
  const std::int64_t now_ms = context_.job.loop().unix_ms();
  pins::Record given = record_;
  if (!given.is_document) given.size = head.length.value_or(0);
  for (const auto& [pin, shown] : standings_) {
    pins::Hearing hearing{
        record_.key, shown.identity, head.status,
        result != Hit && result != Stale && result != Collapsed && !context_.trail.fetch.is_cut_off};
    for (const std::size_t index : pin->records_at(record_.key)) {
      const pins::Record& pinned = pin->manifest.records[index];
      if (pinned.method == record_.method) hearing.records.push_back(index);
      if (pins::gives_the_same(given, pinned)) hearing.matched.push_back(index);
    }
    if (!hearing.records.empty() && head.status < 400)
      pin->note_issued(blanker_.issued, pins::identity_through(shown.identity, record_.key), now_ms);
    // Before the client knows of it, so that no restart and no other member can undo it.
    if (pin->hear(hearing, now_ms)) co_await upkeep::spread_refusal(context_.job, context_.services, pin);
  }
  co_return Done{};
}

Task<Done> Witness::keep_document() {
  if (recording_->has_room_to_hold(document_.size())) {
    recording_->add(record_, blanker_.issued, std::move(document_));
    co_return Done{};
  }
  TextBody text(document_);
  pins::BlobSink sink(context_.job, context_.services.pins, recording_->draft->folder, recording_->draft);
  const bool is_kept = co_await move_body(context_.job, text, sink);
  is_kept ? recording_->add(record_, blanker_.issued) : recording_->note_problem(sink.problem());
  co_return Done{};
}

Task<bool> Witness::pass_on(Bytes text, ReplyHead head, BodySource& body) {
  seen_.gather(
      http::join(text, head.length ? http::join("Content-Length: ", *head.length, "\r\n") : "", "\r\n"));
  // The origin can only refuse a stand-in, which says nothing of its holder.
  const bool has_stand_in = std::ranges::any_of(
      asking_.credentials, [](const pins::Credential& one) { return pins::is_stand_in(one.secret); });
  if (seen_.parse(!head.has_body) || head.status == 429 || head.status >= 500 || has_stand_in)
    co_return co_await reply_.send(head, body);
  describe(head);
  // A redirect's body only repeats its link.
  const bool is_all_in_head = !head.has_body || head.status / 100 == 3;
  pins::TextSink gathered(context_.job.loop(), pins::kDocumentBytesMax);
  bool is_cut = false;
  if (!is_all_in_head && needs_document()) {
    const bool is_whole = co_await move_body(context_.job, body, gathered);
    take_document(gathered, is_whole);
    is_cut = !is_whole && !gathered.failed();
  }
  co_await tell_pins(head);
  if (recording_ != nullptr && is_all_in_head) recording_->add(record_, blanker_.issued);
  if (recording_ != nullptr && record_.is_document) co_await keep_document();
  const bool is_copied = recording_ != nullptr && !is_all_in_head && !record_.is_document && !is_cut;
  if (!is_copied && gathered.text.empty()) co_return co_await reply_.send(head, body);
  WatchedBody whole(gathered.text, body, nullptr);
  Task<bool> sending = is_copied ? send_and_keep(head, whole) : reply_.send(head, whole);
  co_return co_await sending;
}

Task<bool> Witness::send_and_keep(ReplyHead head, BodySource& body) {
  pins::BlobSink sink(context_.job, context_.services.pins, recording_->draft->folder, recording_->draft);
  WatchedBody copied({}, body, &sink);
  const bool is_sent = co_await reply_.send(head, copied);
  // A client that stops early would not get that far from a part.
  const bool is_whole = co_await move_body(context_.job, body, sink);
  sink.finish({});
  while (!sink.flush()) co_await context_.job.wait(kNever);
  // The client will ask for the rest of one that was cut.
  const bool is_usable_part = record_.status == 200 && record_.length >= 0 && !record_.validator.empty();
  if (sink.failed()) {
    recording_->note_problem(sink.problem());
  } else if (is_whole || is_usable_part) {
    record_.is_of_file |= !is_whole;
    pins::set_body(record_, asking_, sink.sha256(), sink.size());
    recording_->add(record_, blanker_.issued);
  }
  co_return is_sent;
}

}  // namespace proxy::exchange
