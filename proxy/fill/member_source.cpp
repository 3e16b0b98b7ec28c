// Asks a member for a stripe. The client's own request goes too, for whatever that member must fetch.
#include "proxy/context/members.hpp"
#include "proxy/fill/source.hpp"

namespace proxy::fill {
namespace {

using cluster::Question;

class MemberSource final : public RangeSource, BodyReader {
 public:
  MemberSource(cluster::Peers& peers, const cluster::Roster& roster, std::size_t member)
      : peers_(peers), member_(roster.members[member]), reader_(roster.self ? roster.ids[*roster.self] : 0) {}
  ~MemberSource() override {
    if (call_ && done()) peers_.hang_up(std::move(*call_));
  }

  bool has_another_way() override {
    return call_ && call_->channel().read_failed() &&
           peers_.on_broken(*member_, *call_->rail, cluster::Peers::cause_of(call_->channel().error()));
  }

  Task<Reply> ask(const Context& context, const Turn& turn, const store::Claim& claim) override {
    const rfc9111::Version& version = claim.body().key().version;
    upstream::Progress unused;
    Question question = question_about(turn.is_lifeline ? Question::Lifeline : Question::Stripe,
                                       {context.request, context.caller, unused}, *context.config);
    question.validator = version.validator;
    question.coding = version.coding;
    question.version = version.id;
    question.length = version.length.value_or(0);
    question.first = claim.position();
    question.end = claim.reach();
    question.ahead = turn.ahead;
    question.role = static_cast<unsigned>(turn.role);
    question.reader = reader_;
    question.is_of_crowd = turn.is_of_crowd;
    question.may_be_referred = turn.may_be_referred;
    Task<Result<cluster::Call>> asking = peers_.ask(context.job, member_, std::move(question));
    Result<cluster::Call> call = co_await asking;
    if (!call) co_return Reply{Verdict::TryLater};
    call_ = std::move(*call);
    const bool follows = call_->reply.kind == cluster::Reply::Follows;
    begin(call_->channel(),
          {http::Framing::Length, follows && !turn.is_lifeline ? claim.reach() - claim.position() : 0});
    if (call_->reply.kind == cluster::Reply::Referred) co_return Reply{Verdict::Referred};
    if (!follows && turn.role != store::Source::Origin)
      log::debug(http::join("member ", member_->address.text(),
                            " declined a stripe: ", http::excerpt(call_->reply.cause)));
    co_return Reply{follows ? Verdict::HasOurRange : Verdict::Refused};
  }

  BodySource& body() override { return *this; }

 private:
  // A note comes in place of what the origin would not give.
  bool tend() override { return call_ && !call_->channel().has_note(); }

  cluster::Peers& peers_;
  cluster::MemberPtr member_;
  cluster::MemberId reader_;
  std::optional<cluster::Call> call_;
};

}  // namespace

SourcePtr member_source(cluster::Peers& peers, const cluster::Roster& roster, std::size_t member) {
  return std::make_unique<MemberSource>(peers, roster, member);
}

}  // namespace proxy::fill
