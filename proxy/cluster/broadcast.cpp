// The part of Peers that tells every member something.
#include "proxy/cluster/call.hpp"
#include "proxy/io/errand.hpp"

namespace proxy::cluster {
namespace {

constexpr std::size_t kCallersMax = 16;

// All on one worker.
struct Broadcast {
  RosterPtr roster;
  Question question;
  std::size_t next_member = 0;
};

Task<Done> tell_the_rest(Job& job, Peers& peers, Broadcast& broadcast) {
  const std::vector<MemberPtr>& members = broadcast.roster->members;
  while (broadcast.next_member < members.size()) {
    const MemberPtr& member = members[broadcast.next_member++];
    if (member->is_self) continue;
    std::optional<Reply> reply;
    if (!member->down) {
      Task<std::optional<Reply>> telling = peers.tell(job, member, broadcast.question);
      reply = co_await telling;
    }
    if (!reply) peers.note_missed_news(member);
  }
  co_return Done{};
}

}  // namespace

Task<Done> Peers::tell_all(Job& job, RosterPtr roster, Question question) {
  const auto broadcast = std::make_shared<Broadcast>(Broadcast{std::move(roster), std::move(question)});
  const Work work = [this, broadcast](Job& caller) { return tell_the_rest(caller, *this, *broadcast); };
  return see_through(job, services_.jobs, work, kCallersMax);
}

}  // namespace proxy::cluster
