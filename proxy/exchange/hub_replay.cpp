#include "proxy/exchange/hub_replay.hpp"

#include "proxy/pins/xorb.hpp"

namespace proxy::exchange {
namespace {

using Spans = std::vector<pins::Span>;

// The replies of 200 whose paths begin so, and that the asker may read.
pins::Records given_under(const Context& context, const Standing& standing, Bytes prefix) {
  pins::Records records = within_reach(
      context, standing.pin->readable_under(http::join(context.request.url.origin, prefix),
                                            standing.shown.identity, context.job.loop().unix_ms()));
  std::erase_if(records, [](const pins::Record* one) { return one->status != 200 || !one->is_document; });
  return records;
}

pins::XetFile::Read reader_of(pins::PinPtr pin, std::vector<Spans> sources) {
  struct Block {
    const pins::Record* record = nullptr;
    std::uint64_t first = 0;
    std::string bytes;
  };
  return [pin = std::move(pin), sources = std::move(sources), block = Block()](std::size_t source,
                                                                               std::uint64_t offset) mutable {
    auto span = sources[source].begin();
    for (; offset >= span->count; ++span) offset -= span->count;
    const std::uint64_t position = span->offset + offset;
    const std::uint64_t first = position - (position % disk::kBlockBytes);
    if (block.record != span->record || block.first != first)
      block = {span->record, first, pin->read_block(span->record->sha256, first)};
    return Bytes(block.bytes).substr(position - first, span->count - offset);
  };
}

// Follows the way of Xet's client, as those who hold what each step would issue: a token, a list, its links.
class ChunkSearch {
 public:
  ChunkSearch(const Context& context, const pins::Asking& asking, const Standing& standing)
      : context_(context), asking_(asking), standing_(standing) {}

  // Null if the pin lacks any, or the asker may not read it.
  Task<pins::BlobSource::Blocks> find(const pins::HubFile& file, std::string xet_hash, std::uint64_t first,
                                      std::uint64_t count) {
    pins::Identity with_token;
    for (const pins::Record* token : given_under(context_, standing_, file.tokens()))
      with_token.merge(pins::identity_through(standing_.shown.identity, token->key));
    const std::string key = standing_.pin->key_of_xet_lists(xet_hash);
    const std::optional<pins::Choice> lists = pins::choose_xet_lists(readable(key, with_token));
    if (!lists) co_return nullptr;
    const std::string range = http::join("bytes=", first, "-", first + count - 1);
    const Result<std::string> list = co_await read_xet_list(context_, standing_.pin, *lists, range);
    std::optional<pins::XetPlan> plan = list ? pins::plan_of(*list) : std::nullopt;
    if (!plan) co_return nullptr;

    const pins::Identity with_links = pins::identity_through(with_token, key);
    std::vector<Spans> sources(plan->sources.size());
    for (const pins::XetPlan::Term& term : plan->terms) {
      Spans& spans = sources[term.source];
      if (spans.empty()) spans = spans_of(plan->sources[term.source], with_links);
      if (spans.empty()) co_return nullptr;
    }
    co_return std::bind_front(
        &pins::XetFile::next,
        pins::XetFile(std::move(*plan), count, reader_of(standing_.pin, std::move(sources))));
  }

 private:
  [[nodiscard]] pins::Records readable(const std::string& key, const pins::Identity& shown) const {
    return within_reach(context_, standing_.pin->readable(key, shown, context_.job.loop().unix_ms()));
  }

  [[nodiscard]] Spans spans_of(const pins::XetPlan::Source& source, const pins::Identity& shown) const {
    http::Url url;
    if (url.parse_absolute(source.url)) return {};
    pins::Records parts =
        readable(pins::Place(sites::or_unlisted(sites::site_of(asking_.sites, url.host)), url).key, shown);
    std::erase_if(parts, [](const pins::Record* part) { return !part->is_of_file; });
    return pins::cover(std::move(parts), source.first, source.end).value_or(Spans{});
  }

  const Context& context_;
  const pins::Asking& asking_;
  const Standing& standing_;
};

Task<std::optional<HubReplay>> find_in(const Context& context, const pins::Asking& asking,
                                       const pins::HubFile& file, const Standing& standing) {
  const http::Request& request = context.request;
  for (const pins::Record* page : given_under(context, standing, file.listing())) {
    const Result<std::string> text = co_await read_span(context, standing.pin, {page, 0, page->size});
    const std::optional<pins::HubFile::Description> described =
        text ? file.described_by(*text, http::join(request.url.scheme(), request.url.authority))
             : std::nullopt;
    if (!described) continue;
    http::Response head;
    head.gather(described->head);
    if (head.parse(true) || standing.pin->key_of_xet_lists(described->xet_hash).empty()) break;
    HubReplay replay{standing.pin, described->head, described->size};
    replay.slice = rfc9111::select_range(request, head, replay.size);
    if (request.is_get())
      replay.body_bytes = replay.slice.kind == rfc9111::Slice::Whole ? replay.size : replay.slice.count;
    if (replay.body_bytes == 0) co_return std::move(replay);
    ChunkSearch search(context, asking, standing);
    replay.body = co_await search.find(file, described->xet_hash, replay.slice.first, replay.body_bytes);
    if (replay.body) co_return std::move(replay);
  }
  co_return std::nullopt;
}

}  // namespace

pins::PinPtr pin_that_lists(const Context& context, const pins::Asking& asking, const Standings& standings) {
  for (const Standing& standing : standings) {
    if (asking.hub_file && !given_under(context, standing, asking.hub_file->listing()).empty())
      return standing.pin;
  }
  return nullptr;
}

Task<std::optional<HubReplay>> find_hub_replay(const Context& context, const pins::Asking& asking,
                                               const Standings& standings) {
  for (const Standing& standing : standings) {
    if (!asking.hub_file) break;
    std::optional<HubReplay> replay = co_await find_in(context, asking, *asking.hub_file, standing);
    if (replay) co_return std::move(replay);
  }
  co_return std::nullopt;
}

Task<Result<>> send_hub_replay(const Context& context, HubReplay replay, ReplyWriter& reply) {
  pins::BlobSource body(context.job, context.services.pins, replay.body_bytes, std::move(replay.body));
  const pins::Record record{.status = 200, .length = static_cast<std::int64_t>(replay.size)};
  co_return co_await send_pinned(context, *replay.pin, record, replay.slice, replay.head, body, reply);
}

}  // namespace proxy::exchange
