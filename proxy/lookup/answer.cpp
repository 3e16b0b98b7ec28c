#include "proxy/lookup/answer.hpp"

#include "proxy/http/digest.hpp"
#include "proxy/lookup/look_up.hpp"
#include "proxy/lookup/store_reply.hpp"
#include "sdp/base/invariant.hpp"

namespace proxy::lookup {
namespace {

using Range = store::StoredBody::Range;
using View = store::Cursor::View;

enum class Readiness : std::uint8_t { Ready, LookAgain, GoRound };

constexpr auto kFirstReadPatience = std::chrono::seconds(5);

bool may_fill(const Context& context, const store::Body& body, std::uint64_t bytes) {
  const rfc9111::Directives asked = directives_of(context);
  const bool has_several_ranges = context.request.get(http::Name::Range).find(',') != Bytes::npos;
  const Config::Cache& limits = context.config->cache;
  return !asked.no_store && !asked.only_if_cached && !has_several_ranges &&
         (body.file() != nullptr || bytes <= std::min(limits.object_bytes_max, limits.memory_limit()));
}

Task<Readiness> secure_first_gap(const Context& context, Answer& answer, Range range) {
  const store::EntryPtr& entry = answer.stored.entry;
  const store::Body& body = *entry->body;
  const std::uint64_t gap = answer.stored.cursor.first_gap(range.first, range.end);
  if (gap == range.end) co_return Readiness::Ready;
  if (!body.is_resumable() || !body.length()) {
    // No second reply can be joined to this one, so a range that it is far from is fetched apart.
    const bool is_far = context.request.has(http::Name::Range) && !body.ignores_ranges() &&
                        (!body.length() || !answer.stored.cursor.is_near(range.first));
    co_return is_far ? Readiness::GoRound : Readiness::Ready;
  }
  // The head can be here long before the stripes, as at a home that another member asked first.
  if (body.is_striped && context.trail.cache == log::CacheResult::Hit)
    context.trail.cache = log::CacheResult::Collapsed;
  if (answer.stored.cursor.is_coming(gap)) co_return Readiness::Ready;
  if (!may_fill(context, body, range.end - gap)) co_return Readiness::GoRound;

  using State = fill::FillPlan::State;
  context.trail.cache = log::CacheResult::Miss;
  fill::Terms terms = fill::terms_for(context, range.end);
  terms.must_confirm = true;
  answer.fill = fill::plan_gaps(context, *entry, terms);
  const auto state = [&] { return answer.fill->plan(context.services)->state(); };
  fill::Lane* lane = answer.fill->plan(context.services)->want(gap, context.job.loop().now());
  fill::run(context.services, answer.fill, lane);
  Waiter waiter(context.job, answer.fill->on_state);
  while (!waiter.holds([&state] { return state() != State::Starting; }))
    co_await context.job.wait(kNever);  // The fetch's own timeouts bound this.
  if (!body.is_resumable()) co_return Readiness::LookAgain;
  co_return state() == State::Running ? Readiness::Ready : Readiness::GoRound;
}

// Ends once the first byte has been checked, whatever came of that. False if the disk is too slow.
Task<bool> await_first_read(Job& job, store::Stored& stored, Range range) {
  const TimePoint deadline = job.loop().now() + kFirstReadPatience;
  Waiter waiter(job, stored.entry->body->progress);
  const auto is_checked = [&] {
    return stored.cursor.look(range.first, range.end).kind != View::Awaited ||
           stored.cursor.first_gap(range.first, range.first + 1) == range.first;
  };
  while (!waiter.holds(is_checked)) {
    if (job.expired(deadline)) co_return false;
    co_await job.wait(deadline);
  }
  co_return true;
}

Task<Readiness> prepare(const Context& context, Answer& answer) {
  const Range range = range_to_send(context.request, answer);
  if (range.first == range.end || answer.newly_stored) co_return Readiness::Ready;
  const bool in_time = co_await await_first_read(context.job, answer.stored, range);
  if (!in_time) co_return Readiness::GoRound;
  if (answer.stored.entry->body->is_passing()) co_return Readiness::LookAgain;
  co_return co_await secure_first_gap(context, answer, range);
}

}  // namespace

std::string name_of_object(const store::ObjectKey& key) {
  const rfc9111::Version& version = key.version;
  if (version.id.empty()) return "";
  // Two variants can have one date, but not one tag.
  const Bytes variant = version.validator.starts_with('"') ? Bytes{} : version.id;
  return http::to_hex(http::sha256(http::join(key.name, "\n", version.validator, "\n", version.coding, "\n",
                                              *version.length, "\n", variant)));
}

rfc9111::Slice slice_to_send(const http::Request& request, const Answer& answer) {
  SDP_INVARIANT(answer.granted || !request.is_protected);
  if (answer.granted) return *answer.granted;
  const auto length = answer.stored.entry->body->length();
  return length ? rfc9111::select_range(request, answer.head().response, *length) : rfc9111::Slice{};
}

Range range_to_send(const http::Request& request, const Answer& answer) {
  if (request.is_head() || (request.is_get() && rfc9111::is_not_modified(request, answer.head().response)))
    return {0, 0};
  const rfc9111::Slice slice = slice_to_send(request, answer);
  if (slice.kind == rfc9111::Slice::Whole)
    return {0, answer.stored.entry->body->length().value_or(store::kNoEnd)};
  return {slice.first, slice.first + slice.count};
}

Task<Result<Answer>> secure_answer(const Context& context, Answer answer, const upstream::Order& order) {
  for (bool looked_again = false; answer.stored.entry; looked_again = true) {
    const Readiness readiness = co_await prepare(context, answer);
    if (readiness == Readiness::Ready) break;
    answer = {};
    context.trail.cache = log::CacheResult::Miss;
    if (directives_of(context).only_if_cached) co_return not_cached();
    if (readiness == Readiness::GoRound || looked_again) co_return co_await answer_past_cache(context, order);
    Result<Answer> next = co_await answer_through_cache(context, *order.interim);
    if (!next) co_return std::move(next);
    answer = std::move(*next);
  }
  co_return std::move(answer);
}

}  // namespace proxy::lookup
