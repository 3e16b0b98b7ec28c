#include "proxy/control/warm.hpp"

#include <unistd.h>

#include "proxy/io/errand.hpp"
#include "proxy/lookup/answer.hpp"
#include "proxy/lookup/look_up.hpp"
#include "proxy/sites/key.hpp"
#include "proxy/upkeep/digest_check.hpp"

namespace proxy::control {
namespace {

constexpr int kRedirectsMax = 10;

// Moves through a stored body without copying it.
class Tally final : public BodySink {
 public:
  explicit Tally(std::atomic<std::uint64_t>& bytes) : bytes_(bytes) {}
  void take_from(BodySource& source) override {
    const std::size_t count = source.kept().size() + source.in_file().count;
    source.advance(count);
    bytes_ += count;
  }
  void finish(Bytes /*trailers*/) override {}

 private:
  std::atomic<std::uint64_t>& bytes_;
};

class Warmer final : public Errand, upstream::InterimSink {
 public:
  Warmer(Services& services, std::shared_ptr<Warming> warming)
      : Errand(services.loop),
        config_(services.config),
        caller_{.policy = &open_policy(),
                .request = &request_,
                .client = Address::loopback_v4(),
                .unix_user = geteuid()},
        context_{*this, services, config_, request_, caller_, trail_},
        warming_(std::move(warming)) {}
  ~Warmer() override { cancel(); }

  void begin() { launch(context_.services.jobs, run()); }

 private:
  // The operator could change the rules anyway. They still apply to whoever reads what is stored.
  static const access::Policy& open_policy() {
    static const access::Policy policy;
    return policy;
  }

  Task<Done> run() {
    std::string problem = co_await follow_redirects();
    warming_->outcome.set_value(
        {std::move(problem), std::move(visited_),
         trail_.cache != log::CacheResult::Miss && trail_.cache != log::CacheResult::Changed});
    co_return Done{};
  }

  Task<std::string> follow_redirects() {
    std::string url = warming_->url;
    for (int redirects = 0; redirects <= kRedirectsMax; ++redirects) {
      if (const auto failure = make_request(url)) co_return failure->cause;
      visited_.push_back(url);
      const std::string known =
          warming_->only_follows
              ? context_.services.redirects.target_of(sites::public_key_of(context_.site(), request_.url))
              : "";
      if (!known.empty()) {
        go_on_to(url = known);
        continue;
      }
      if (!lookup::is_for_the_cache(context_)) co_return "the settings keep it out of the cache";
      const upstream::Order order{
          .request = request_, .caller = caller_, .progress = trail_.fetch, .interim = this};
      Result<lookup::Answer> answer = co_await lookup::answer_through_cache(context_, *this);
      if (answer && !warming_->only_follows)
        answer = co_await lookup::secure_answer(context_, std::move(*answer), order);
      if (!answer) co_return answer.error().cause;
      const http::Response& response =
          answer->stored.entry ? answer->stored.entry->response : answer->fetch->response();
      if (response.status / 100 == 3 && response.has(http::Name::Location)) {
        go_on_to(url = request_.url.resolve(response.get(http::Name::Location)));
        continue;
      }
      if (response.status / 100 != 2) co_return http::join("the origin answered ", response.status);
      if (warming_->only_follows) co_return "";
      if (!answer->stored.entry) co_return "the reply may not be stored, or does not fit";
      co_return co_await read_through(*answer);
    }
    co_return http::join("there were more than ", kRedirectsMax, " redirects");
  }

  void go_on_to(Bytes url) {
    if (request_.url.same_origin_key(url).empty()) warming_->fields.clear();
  }

  std::optional<http::Failure> make_request(Bytes url) {
    http::Url parsed;
    if (std::ranges::any_of(url, [](char c) { return c == ' ' || http::is_control(c); }))
      return http::bad_request("the URL holds a space or a control character");
    if (auto failure = parsed.parse_absolute(url)) return failure;
    std::string text = http::join("GET ", url, " HTTP/1.1\r\nHost: ", parsed.authority, "\r\n");
    for (const std::string& field : warming_->fields) {
      if (field.empty() || std::ranges::any_of(field, http::is_control))
        return http::bad_request("a header is empty or holds a control character");
      http::append(text, field, "\r\n");
    }
    request_.clear();
    request_.gather(http::join(text, warming_->only_follows.value_or(""), "\r\n"));
    auto failure = request_.parse();
    if (!failure) failure = request_.parse_url();
    if (!failure) sites::choose_key(context_.site(), request_);
    return failure;
  }

  Task<std::string> read_through(lookup::Answer& answer) {
    store::Stored& stored = answer.stored;
    store::Body& body = *stored.entry->body;
    warming_->length = body.length().value_or(0);
    fill::Reader reader(context_, stored, lookup::range_to_send(request_, answer), fill::Reader::For::Warming,
                        std::move(answer.fill));
    Tally tally(warming_->bytes);
    const bool whole = co_await move_body(*this, reader.body, tally);
    if (!whole) co_return "the transfer failed";
    upkeep::check_digest(context_, stored.entry);
    co_return body.is_passing() ? "the cache could not keep it" : "";
  }

  bool is_wanted() override {
    check_at(next_multiple(loop().now(), Milliseconds(500)));
    return !warming_->cancelled;
  }
  bool has_room_for_interim() override { return true; }
  void send_interim(const http::Response& /*response*/) override {}

  std::shared_ptr<const Config> config_;
  http::Request request_;
  access::Caller caller_;
  Trail trail_;
  Context context_;
  std::vector<std::string> visited_;
  std::shared_ptr<Warming> warming_;
};

}  // namespace

void start_warming(Services& services, std::shared_ptr<Warming> warming) {
  (new Warmer(services, std::move(warming)))->begin();
}

}  // namespace proxy::control
