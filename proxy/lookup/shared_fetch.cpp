#include "proxy/lookup/shared_fetch.hpp"

#include "proxy/io/errand.hpp"

namespace proxy::lookup {
namespace {

// The client who caused a fetch. It is on the fetch's own worker, and either may end first.
struct FirstClient {
  Job& job;
  Trail& trail;
  upstream::InterimSink& interim;
  std::optional<Result<Answer>> answer;
};

class SharedFetch final : public Errand, upstream::InterimSink {
 public:
  SharedFetch(const Context& from, store::FetchOwner owner, std::weak_ptr<FirstClient> first_client)
      : Errand(from.job.loop()),
        asker_(from),
        context_(asker_.on(*this, from.services)),
        owner_(std::move(owner)),
        deserted_(*this, owner_.head()->on_deserted),
        first_client_(std::move(first_client)) {}
  ~SharedFetch() override { cancel(); }

  void begin(Miss miss) {
    in_background_ = miss.whole;
    asked_ = *std::exchange(miss.asked, &asked_);
    launch(context_.services.jobs, run(std::move(miss)));
  }

 private:
  Task<Done> run(Miss miss) {
    Fetched fetched = co_await fetch_and_store(context_, std::move(miss), this);
    if (fetched.outcome.kind == store::FetchOutcome::NotShareable)
      context_.services.cache.mark_unshared(asker_.request.key());
    owner_.settle(std::move(fetched.outcome));
    if (const auto client = first_client_.lock()) {
      if (fetched.answer && fetched.answer->fetch) fetched.answer->fetch->move_to(client->job);
      client->trail = asker_.trail;
      client->answer.emplace(std::move(fetched.answer));
      client->job.wake();
    }
    co_return Done{};
  }

  bool is_wanted() override {
    return in_background_ || !deserted_.holds([this] { return owner_.head()->waiters == 0; });
  }

  // One slow client may not hold up the others, so it goes without.
  bool has_room_for_interim() override { return true; }
  void send_interim(const http::Response& response) override {
    const auto client = first_client_.lock();
    if (client && client->interim.has_room_for_interim()) client->interim.send_interim(response);
  }

  KeptRequest asker_;
  rfc9111::Directives asked_;
  Context context_;
  store::FetchOwner owner_;
  Waiter deserted_;
  std::weak_ptr<FirstClient> first_client_;
  bool in_background_ = false;
};

}  // namespace

Task<Result<Answer>> fetch_for_all(const Context& context, Miss miss, store::FetchOwner owner,
                                   upstream::InterimSink& interim) {
  const store::FetchWaiter keeps_it_wanted(owner.head());
  const auto client =
      std::make_shared<FirstClient>(FirstClient{context.job, context.trail, interim, std::nullopt});
  (new SharedFetch(context, std::move(owner), client))->begin(std::move(miss));
  while (!client->answer) co_await context.job.wait(kNever);  // The fetch's own timeouts bound this.
  co_return std::move(*client->answer);
}

void refresh_in_background(const Context& context, Miss miss, store::FetchOwner owner) {
  miss.whole = true;
  (new SharedFetch(context, std::move(owner), {}))->begin(std::move(miss));
}

}  // namespace proxy::lookup
