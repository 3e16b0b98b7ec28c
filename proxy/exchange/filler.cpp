#include "proxy/exchange/filler.hpp"

#include "proxy/relay/stall.hpp"
#include "proxy/server/worker.hpp"

namespace proxy {
namespace {
constexpr std::size_t kBlockBytesMax = std::size_t{256} * 1024;
// Three of these are alive at once, out of what a reader's connection has reserved.
constexpr std::size_t kUnpaidBlockBytes = 4096;
// A reader that has gone says nothing.
constexpr auto kReaderCheck = Milliseconds(100);
}  // namespace

void Filler::launch(Worker& worker, upstream::ConnectionPtr upstream, const http::Response& response,
                    Bytes key, std::shared_ptr<cache::Body> body) {
  auto* filler = new Filler(worker, std::move(upstream), response, key, std::move(body));
  worker.jobs.push_back(*filler);
  filler->start(filler->fill());
}

Filler::Filler(Worker& worker, upstream::ConnectionPtr upstream, const http::Response& response, Bytes key,
               std::shared_ptr<cache::Body> body)
    : Job(worker.loop()),
      worker_(worker),
      upstream_(std::move(upstream)),
      reader_(*upstream_->channel, response.framing),
      key_(key),
      body_(std::move(body)),
      keep_alive_(response.keep_alive) {
  upstream_->channel->actor = this;
}

Filler::~Filler() {
  cancel();
  if (body_->state() != cache::Body::State::Filling) return;
  worker_.shared.cache.remove(key_, body_.get());
  body_->finish(cache::Body::State::Failed);
}

// False if the slowest reader must catch up first.
bool Filler::add_block() {
  cache::Store& store = worker_.shared.cache;
  if (!outgrown_) {
    const std::size_t capacity = std::min<std::size_t>(body_->size(), kBlockBytesMax);
    if (auto charge = body_->size() <= worker_.config().cache.object_bytes_max ? store.charge(capacity)
                                                                               : cache::Charge{}) {
      body_->add_block(capacity, std::move(charge));
      return true;
    }
    outgrown_ = true;
    store.mark_unshared(key_);
    store.remove(key_, body_.get());
    body_->stop_keeping();
  }
  if (body_->reader_lags()) return false;
  sdp::Budget& budget = loop().budget();
  budget.grow(kBlockBytesMax) ? body_->add_block(kBlockBytesMax, {budget, kBlockBytesMax})
                              : body_->add_block(kUnpaidBlockBytes, {});
  return true;
}

Task Filler::fill() {
  Alarm alarm(*this);
  const Channel& origin = *upstream_->channel;
  for (Stall stall; !reader_.done();) {
    if (reader_.problem() != nullptr || (outgrown_ && !body_->has_readers())) co_return false;
    if (body_->room().empty()) {
      if (outgrown_) body_->reader_moved.subscribe(alarm);
      if (!add_block()) co_await wait(loop().now() + kReaderCheck);
      continue;
    }
    const std::uint64_t before = origin.bytes_in;
    const Buffer room = body_->room();
    body_->commit(reader_.read(room.first(std::min(room.size(), kBlockBytesMax))));
    if (reader_.done() || reader_.problem() != nullptr) continue;
    const bool moved = origin.bytes_in != before;
    if (moved) body_->progress.signal();
    const TimePoint deadline =
        stall.deadline(loop().now(), origin.bytes_in, worker_.config().upstream.response_timeout);
    if (expired(deadline)) co_return false;
    co_await wait_unless(moved, deadline);
  }
  body_->finish(cache::Body::State::Complete, reader_.trailers());
  if (keep_alive_) worker_.upstreams.give(std::move(upstream_), worker_.config().upstream);
  co_return true;
}

}  // namespace proxy
