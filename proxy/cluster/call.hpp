// Asking a member a question: a connection, its handshake, and what its failure says of that member.
#pragma once

#include "proxy/cluster/member_channel.hpp"
#include "proxy/cluster/message.hpp"
#include "proxy/cluster/roster.hpp"
#include "proxy/upstream/services.hpp"

namespace proxy::cluster {

// A question that has had its reply. Any data is still to be read.
struct Call {
  Reply reply;
  upstream::ConnectionPtr connection;
  Rail* rail = nullptr;

  [[nodiscard]] MemberChannel& channel() const { return static_cast<MemberChannel&>(*connection->channel); }
};

// One worker's way to the members.
class Peers {
 public:
  Peers(upstream::Services& services, Membership& shared) : membership(shared), services_(services) {}

  // False while it is down. That also sees to it that a probe finds out when it is back.
  bool is_up(const MemberPtr& member);
  // A failure that is the member's marks it down. If that is for silence, it ends the other calls
  // that have no sign of life from it.
  Task<Result<Call>> ask(Job& job, MemberPtr member, Question question);
  // For a question whose reply has no data. Unset if the member could not be reached.
  Task<std::optional<Reply>> tell(Job& job, MemberPtr member, Question question);
  // News for each other member, several at a time. It goes on even if the job ends.
  Task<Done> tell_all(Job& job, RosterPtr roster, Question question);
  // Asks a member that is down whether it is back, unless that is being asked.
  void probe(const MemberPtr& member);
  // It will be told to doubt all that it holds, once it can be reached.
  void note_missed_news(const MemberPtr& member);
  // For a call whose data has all been read.
  void hang_up(Call call) { services_.put_back(std::move(call.connection), *services_.config); }
  // For a call that broke later. True if the member has another rail to try; if not, it is marked down.
  bool on_broken(Member& member, Rail& rail, Bytes cause);
  static std::string cause_of(int error);

  Membership& membership;

 private:
  void mark_down(Member& member, Bytes cause);
  Rail& next_rail(Member& member, const Question& question) const;
  Task<Result<Call>> ask_by(Job& job, Member& member, Rail& rail, Bytes note, TimePoint deadline);
  Task<Result<upstream::ConnectionPtr>> connect(Job& job, Member& member, Rail& rail, const Config& config);

  upstream::Services& services_;
};

}  // namespace proxy::cluster
