// Asks the origin in the request's own words, but for the range.
#include "proxy/fill/source.hpp"

namespace proxy::fill {
namespace {

class OriginSource final : public RangeSource {
 public:
  explicit OriginSource(upstream::FetchPtr fetch) : fetch_(std::move(fetch)) {}

  Task<Reply> ask(const Context& context, const Turn& turn, const store::Claim& claim) override {
    Asked asked{context.request, claim.body().key().version, claim.position(), claim.reach(), turn.as_it_is};
    asked.version.length = claim.body().length();
    std::string fields = http::join("Range: bytes=", asked.first, "-");
    if (asked.end != store::kNoEnd) http::append(fields, asked.end - 1);
    if (rfc9111::suits_if_range(asked.version.validator))
      http::append(fields, "\r\nIf-Range: ", asked.version.validator);
    fields += "\r\n";
    upstream::Progress progress;
    const upstream::Order order{.request = context.request,
                                .caller = context.caller,
                                .progress = progress,
                                .whole = !turn.as_it_is,
                                .extra_fields = turn.as_it_is ? Bytes{} : fields,
                                .drops_body = turn.is_lifeline,
                                .patience = turn.patience};
    Result<upstream::FetchPtr> fetch =
        co_await upstream::Fetch::start(context.job, context.services.upstream, context.config, order);
    if (!fetch) co_return Reply{fetch.error().is_denial() ? Verdict::Refused : Verdict::TryLater};
    fetch_ = std::move(*fetch);
    co_return judge(asked, fetch_->response(), context.job.loop().unix_seconds());
  }

  BodySource& body() override { return *fetch_; }

 private:
  upstream::FetchPtr fetch_;
};

}  // namespace

SourcePtr origin_source(upstream::FetchPtr in_hand) {
  return std::make_unique<OriginSource>(std::move(in_hand));
}

}  // namespace proxy::fill
