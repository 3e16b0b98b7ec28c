#include "proxy/exchange/body_fill.hpp"

#include "proxy/cache/body_filler.hpp"

namespace proxy::exchange {
namespace {

class BodyFill final : public Job {
 public:
  BodyFill(const Context& context, const cache::EntryPtr& entry, upstream::FetchPtr fetch)
      : Job(context.job.loop()),
        fetch_(std::move(fetch)),
        body_(*entry->body),
        filler_(*this, context.services.cache, context.request.url.key, entry,
                context.config->cache.object_bytes_max) {
    fetch_->move_to(*this);
  }
  ~BodyFill() override { cancel(); }

  void launch() {
    watch_readers();
    start(run());
  }

 private:
  Task<Done> run() {
    co_await move_body(*this, *fetch_, filler_);
    co_return Done{};
  }

  // A body of unknown length may outgrow the cache, and then depends on readers, who say nothing when they
  // go.
  void watch_readers() {
    if (!body_.length()) check_at(next_multiple(loop().now(), Milliseconds(100)));
  }
  bool is_wanted() override {
    watch_readers();
    return !filler_.has_outgrown() || body_.has_readers();
  }
  void on_done() override { delete this; }

  upstream::FetchPtr fetch_;
  const cache::Body& body_;
  cache::BodyFiller filler_;
};

}  // namespace

void start_body_fill(const Context& context, const cache::EntryPtr& entry, upstream::FetchPtr fetch) {
  auto* fill = new BodyFill(context, entry, std::move(fetch));
  context.services.jobs.push_back(*fill);
  fill->launch();
}

}  // namespace proxy::exchange
