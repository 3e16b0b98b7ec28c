#include "proxy/exchange/replay.hpp"

#include "proxy/exchange/send_answer.hpp"
#include "proxy/http/date.hpp"
#include "proxy/pins/blob_streams.hpp"
#include "proxy/pins/xet_list.hpp"

namespace proxy::exchange {
namespace {

// Each lengthens a stand-in by about 130 bytes.
constexpr std::size_t kStandInsMax = 24;

// With its blanks. Unset if the range of a list begins past its file's end.
Task<Result<std::optional<std::string>>> read_document(const Context& context, const pins::Asking& asking,
                                                       const Replay& replay) {
  using Document = std::optional<std::string>;
  const pins::Choice& choice = replay.choice;
  Task<Result<std::string>> reading = choice.is_xet_list
                                          ? read_xet_list(context, replay.pin, choice, asking.range)
                                          : read_span(context, replay.pin, choice.spans.front());
  Result<std::string> text = co_await reading;
  if (!text) co_return text.error();
  co_return choice.is_xet_list && text->empty() ? Document() : Document(std::move(*text));
}

http::Failure pin_fault(const pins::Pin& pin, Bytes cause) {
  return {502, "proxy_internal_error", http::join("the pin ", pin.manifest.name, " cannot answer: ", cause)};
}

Task<bool> send_with_head(const Context& context, const pins::Record& record, const rfc9111::Slice& slice,
                          const http::Response& pinned, BodySource& body, ReplyWriter& reply) {
  std::string& out = reply.new_head();
  reply.tally.source = usage::Source::Store;
  ReplyHead head{record.status, body.limit(SIZE_MAX), false, pinned.get(http::Name::ContentType)};
  if (record.status == 200 && !record.has_blanks && rfc9111::is_not_modified(context.request, pinned)) {
    head.status = 304;
    append_not_modified(out, pinned);
  } else if (slice.kind == rfc9111::Slice::Part) {
    head.status = 206;
    append_partial(out, pinned, slice, record.length);
  } else {
    pinned.append_status_line(out);
    pinned.append_fields(out, record.has_blanks ? http::NameSet{http::Name::CacheControl} : http::NameSet{});
    if (record.has_blanks) out.append("Cache-Control: no-store\r\n");
  }
  http::append(out, "Date: ", http::format_date(context.job.loop().unix_seconds()), "\r\nVia: 1.1 ",
               context.config->http.via_name, "\r\n");
  append_cache_status(out, context, false);
  const bool never_has_body = head.status == 304 || head.status == 204;
  head.has_body = !never_has_body && !context.request.is_head();
  if (context.request.is_head()) head.length = head.status == 206 ? slice.count : record.length;
  if (never_has_body || (context.request.is_head() && record.length < 0)) head.length.reset();
  static thread_local TextBody nothing("");
  return reply.send(head, head.has_body ? body : nothing);
}

}  // namespace

Task<Result<std::string>> read_span(const Context& context, pins::PinPtr pin, pins::Span span) {
  pins::BlobSource source(context.job, context.services.pins, pin, std::vector(1, span));
  pins::TextSink sink(context.job.loop(), SIZE_MAX);
  const bool is_whole = co_await move_body(context.job, source, sink);
  if (!is_whole)
    co_return pin_fault(*pin, sink.lacks_memory() ? "memory is short" : "one of its files cannot be read");
  co_return std::move(sink.text);
}

Task<Result<std::string>> read_xet_list(const Context& context, pins::PinPtr pin, const pins::Choice& lists,
                                        Bytes range) {
  std::vector<pins::XetList> recorded;
  for (const pins::Span& span : lists.spans) {
    Result<std::string> text = co_await read_span(context, pin, span);
    if (!text) co_return text.error();
    recorded.push_back({span.record->range, std::move(*text)});
  }
  std::optional<std::string> list = pins::xet_list_for(range, std::move(recorded));
  if (!list) co_return pin_fault(*pin, "it lacks that part of the file");
  co_return std::move(*list);
}

Task<Result<>> send_pinned(const Context& context, const pins::Pin& pin, const pins::Record& record,
                           rfc9111::Slice slice, Bytes head, BodySource& body, ReplyWriter& reply) {
  context.trail.cache = log::CacheResult::FromPin;
  if (slice.kind == rfc9111::Slice::Unsatisfiable) {
    Task<bool> page = reply.send_page(416, {}, http::join("Content-Range: bytes */", record.length, "\r\n"));
    co_return whole_or_cut(co_await page);
  }
  while (!body.has_input()) co_await context.job.wait(kNever);
  if (body.problem() != nullptr) co_return pin_fault(pin, "one of its files cannot be read");
  http::Response pinned;
  pinned.gather(head);
  if (const auto failure = pinned.parse(true)) co_return pin_fault(pin, failure->cause);
  Task<bool> sending = send_with_head(context, record, slice, pinned, body, reply);
  co_return whole_or_cut(co_await sending);
}

pins::Records within_reach(const Context& context, pins::Records records) {
  std::erase_if(records, [&context](const pins::Record* record) {
    const auto address = Address::parse(record->origin);
    return address && !context.caller.may_reach({*address, record->origin_name});
  });
  return records;
}

Standings standings_of(const Context& context, const pins::Asking& asking) {
  pins::Shelf& shelf = context.services.pins;
  Standings standings;
  for (pins::PinPtr& pin : shelf.with_origin(context.request.url.origin)) {
    // Elsewhere, all that can matter is that a credential is refused.
    if (asking.credentials.empty() && !asking.hub_file && pin->records_at(asking.place.key).empty()) continue;
    if (auto shown = pin->identify(asking, shelf.secrets(), context.job.loop().unix_ms()))
      standings.push_back({std::move(pin), std::move(*shown)});
  }
  return standings;
}

std::optional<Replay> find_replay(const Context& context, const pins::Asking& asking,
                                  const Standings& standings, bool is_out) {
  const std::int64_t now_ms = context.job.loop().unix_ms();
  std::optional<Replay> replay;
  for (const auto& [pin, shown] : standings) {
    if (!is_out && !shown.vouched) continue;
    const pins::Identity& identity = is_out ? shown.identity : shown.vouched->holder;
    std::optional<pins::Choice> choice =
        pins::choose(asking, within_reach(context, pin->readable(asking.place.key, identity, now_ms)));
    if (!choice) continue;
    // Anyone can pin an error page, which must not hide the file from the others.
    const bool is_better = !replay || (replay->choice.record->status >= 400 && choice->record->status < 400);
    if (is_better) replay = {pin, std::move(*choice)};
    // One stand-in must not renew another while the origin could be asked.
    replay->stand_ins.push_back({pin->manifest.id, pins::identity_through(identity, asking.place.key),
                                 is_out ? (now_ms / 1000) + pins::kStandInSeconds : shown.vouched->until});
    const pins::Record& chosen = *replay->choice.record;
    if ((!chosen.has_blanks && chosen.status < 400) || replay->stand_ins.size() == kStandInsMax) break;
  }
  return replay;
}

Task<Result<>> send_replay(const Context& context, const pins::Asking& asking, const Replay& replay,
                           ReplyWriter& reply) {
  const pins::Record& record = *replay.choice.record;
  const auto filled = [&](Bytes text) {
    return pins::fill_blanks(text, replay.stand_ins, context.services.pins.secrets().front());
  };
  const auto is_held = [&replay](Bytes xet_hash) { return !replay.pin->key_of_xet_lists(xet_hash).empty(); };
  context.trail.cache = log::CacheResult::FromPin;
  const bool is_get = context.request.is_get();
  const bool is_listing =
      pins::is_hub_listing(asking.place.path) && asking.range.empty() && replay.choice.spans.size() == 1;
  const bool is_filled_in = is_get && record.is_document && (!record.is_of_file || is_listing);
  std::optional<std::string> document = "";
  if (is_filled_in) {
    Result<std::optional<std::string>> read = co_await read_document(context, asking, replay);
    if (!read) co_return read.error();
    document = *read && record.has_blanks ? filled(**read) : std::move(*read);
    if (document && is_listing) document = pins::without_empty_offers(*document, is_held);
  }
  if (!document) {
    Task<bool> page = reply.send_page(416, {});
    co_return whole_or_cut(co_await page);
  }
  TextBody text(*document);
  pins::BlobSource file(context.job, context.services.pins, replay.pin,
                        is_get && !is_filled_in ? replay.choice.spans : std::vector<pins::Span>{});
  const std::string head =
      pins::without_empty_offers(record.has_blanks ? filled(record.head) : record.head, is_held);
  Task<Result<>> sending = send_pinned(context, *replay.pin, record, replay.choice.slice, head,
                                       is_filled_in ? static_cast<BodySource&>(text) : file, reply);
  co_return co_await sending;
}

}  // namespace proxy::exchange
