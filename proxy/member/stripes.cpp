#include "proxy/member/stripes.hpp"

#include "proxy/fill/reader.hpp"
#include "proxy/member/stripe_writer.hpp"
#include "proxy/store/disk_tier.hpp"

namespace proxy::member {
namespace {

using cluster::Question;

constexpr Duration kFullPause = std::chrono::seconds(5);

bool is_full(const Context& context) {
  return !context.job.expired(context.services.peers.membership.full_until);
}

bool names_bytes(const Question& question) {
  return question.first < question.end && question.end <= question.length &&
         question.length <= disk::kObjectBytesMax && !question.validator.empty() &&
         !question.version.empty() && question.role <= static_cast<unsigned>(store::Source::Relay) &&
         std::ranges::none_of(question.validator + question.coding, http::is_control);
}

// Empty if we have none of it, and no room.
Task<store::Stored> open_version(const Context& context, const Question& question, const fill::Duty& duty) {
  store::Store& cache = context.services.cache;
  store::Store::Opening opening{
      .key = {question.key, {question.validator, question.coding, question.length, question.version}},
      .ticket = cache.ticket(),
      .bytes = question.kind == Question::Stripe ? question.end - question.first : 0,
      .object_bytes_max = context.config->cache.object_bytes_max,
      .furthest = fill::furthest_source(duty)};
  store::EntryPtr held = cache.find_version(opening.key);
  if (const store::InquiryPtr inquiry = held ? nullptr : cache.ask_disk(question.key)) {
    const bool answered = co_await inquiry->wait(context.job);
    if (!answered) co_return store::Stored{};
    held = cache.find_version(opening.key);
    // Memory may have had no room for it.
    for (const store::EntryPtr& entry : inquiry->entries) {
      if (!held && entry->body->key().version.id == question.version) held = entry;
    }
  }
  if (store::Cursor cursor = held ? store::Cursor(*held->body, opening.furthest) : store::Cursor())
    co_return store::Stored{held, std::move(cursor)};
  if (is_full(context) || duty.role == store::Source::Origin) co_return store::Stored{};
  store::Store::Opened opened = cache.open_or_create(std::move(opening));
  co_return opened.fate == store::Store::Opened::Kept ? std::move(opened.stored) : store::Stored{};
}

}  // namespace

Task<bool> send_stripe(const Context& context, const Question& question, cluster::MemberChannel& channel) {
  if (!names_bytes(question)) {
    decline(channel, "the question names no bytes of any version");
    co_return true;
  }
  const fill::Duty duty{static_cast<store::Source>(question.role), question.ahead, question.is_of_crowd};
  const bool is_for_what_is_held = duty.role == store::Source::Origin;
  const bool is_crowd = !is_for_what_is_held &&
                        context.services.peers.membership.crowds.note_reader(
                            question.key, question.reader, question.is_of_crowd, context.job.loop().now());
  if (is_crowd && question.may_be_referred) {
    channel.send_note(cluster::encode(cluster::Reply{cluster::Reply::Referred}));
    co_return true;
  }
  store::Stored stored = co_await open_version(context, question, duty);
  if (!stored.entry || ((is_for_what_is_held || is_full(context)) &&
                        stored.cursor.first_gap(question.first, question.end) < question.end)) {
    decline(channel, is_for_what_is_held ? "it does not hold it" : "its cache is full");
    co_return true;
  }
  store::Body& body = *stored.entry->body;
  channel.send_note(cluster::encode(cluster::Reply{cluster::Reply::Follows}));
  if (question.kind == Question::Lifeline) {
    fill::Terms terms = fill::terms_for(context, duty, question.end);
    terms.needs_no_reader = false;
    const auto fill = std::make_shared<fill::Fill>(context, stored.entry->body, terms);
    fill::Lane* lane = fill->plan(context.services)->keep_lifeline(question.first, context.job.loop().now());
    fill::run(context.services, fill, lane);
    co_return true;
  }
  fill::Reader reader(context, stored, {question.first, question.end}, fill::Reader::For::Member, nullptr,
                      duty);
  StripeWriter writer(context.job.loop(), channel, context.services.cache.blocks,
                      context.config->http.idle_timeout);
  Task<bool> moving = move_body(context.job, reader.body, writer);
  fill::fetch_ahead(context, body, question.first, duty);
  const bool whole = co_await moving;
  if (body.is_passing() && body.is_resumable())
    context.services.peers.membership.full_until = context.job.loop().now() + kFullPause;
  if (whole || reader.body.problem() == nullptr || !channel.flush()) co_return whole;
  decline(channel, "the origin did not give it");
  co_return true;
}

}  // namespace proxy::member
