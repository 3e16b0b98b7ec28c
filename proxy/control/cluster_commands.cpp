#include "proxy/control/cluster_commands.hpp"

#include <future>
#include <list>

#include "proxy/http/text.hpp"
#include "proxy/io/errand.hpp"

namespace proxy::control {
namespace {

constexpr std::size_t kCallsAtOnce = 128;

struct Heard {
  std::string problem;  // Empty if it was reached.
  cluster::Reply reply;
  Transport transport = Transport::Tcp;
};

// The command's thread keeps it for as long as it wants the answer.
struct Inquiry {
  cluster::MemberPtr member;
  cluster::Question question;
  std::promise<Heard> promise;
  std::future<Heard> heard = promise.get_future();
};

class Inquirer final : public Errand {
 public:
  Inquirer(Services& worker, const std::shared_ptr<Inquiry>& inquiry)
      : Errand(worker.loop), inquiry_(inquiry) {}
  ~Inquirer() override { cancel(); }

  void begin(Services& worker, const Inquiry& inquiry) {
    launch(worker.jobs, run(worker.peers, worker.peers.ask(*this, inquiry.member, inquiry.question)));
  }

 private:
  Task<Done> run(cluster::Peers& peers, Task<Result<cluster::Call>> asking) {
    Result<cluster::Call> call = co_await asking;
    Heard heard = call ? Heard{"", call->reply, call->channel().transport()} : Heard{call.error().cause};
    if (call && call->reply.kind != cluster::Reply::Follows)
      heard.problem = "it declined: " + call->reply.cause;
    if (call) peers.hang_up(std::move(*call));
    if (const auto inquiry = inquiry_.lock(); inquiry && !call && inquiry->question.to_all)
      peers.note_missed_news(inquiry->member);
    if (const auto inquiry = inquiry_.lock()) inquiry->promise.set_value(std::move(heard));
    co_return Done{};
  }
  bool is_wanted() override {
    check_at(next_multiple(loop().now(), Milliseconds(500)));
    return !inquiry_.expired();
  }

  std::weak_ptr<Inquiry> inquiry_;
};

using Questions = std::vector<std::pair<cluster::MemberPtr, cluster::Question>>;

// In their order. `describe` is for those that were reached.
std::vector<Json> ask_each(const Questions& questions, Services& worker, const LineSocket& client,
                           const std::function<Json(const Heard&)>& describe) {
  std::list<std::shared_ptr<Inquiry>> running;
  std::vector<Json> lines;
  for (std::size_t started = 0; lines.size() < questions.size(); running.pop_front()) {
    for (; started < questions.size() && running.size() < kCallsAtOnce; ++started) {
      running.push_back(
          std::make_shared<Inquiry>(Inquiry{questions[started].first, questions[started].second}));
      worker.loop.post(
          [&worker, inquiry = running.back()] { (new Inquirer(worker, inquiry))->begin(worker, *inquiry); });
    }
    Inquiry& inquiry = *running.front();
    while (inquiry.heard.wait_for(Milliseconds(100)) != std::future_status::ready)
      client.send({{"ended", lines.size()}, {"members", questions.size()}});
    const Heard heard = inquiry.heard.get();
    Json line{{"member", inquiry.member->address.text()}, {"self", inquiry.member->is_self}};
    line.update(heard.problem.empty() ? describe(heard) : Json{{"problem", heard.problem}});
    client.send(line);
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace

cluster::RosterPtr roster_of(Services& worker) {
  cluster::RosterPtr roster = worker.peers.membership.roster();
  if (!roster)
    throw std::runtime_error(
        "this proxy knows no members: cluster.members is unset, or no name in it resolves");
  return roster;
}

Json list_members(Services& worker, const LineSocket& client) {
  const cluster::RosterPtr roster = roster_of(worker);
  Questions questions;
  for (const cluster::MemberPtr& member : roster->members)
    questions.emplace_back(member, cluster::Question{});
  ask_each(questions, worker, client, [digest = roster->digest()](const Heard& heard) {
    return Json{{"transport", sdp::name_of(heard.transport)},
                {"sent_bytes", heard.reply.sent_bytes},
                {"received_bytes", heard.reply.received_bytes},
                {"same_list", heard.reply.roster_digest == digest}};
  });
  return Json::object();
}

std::vector<Json> run_each(const std::vector<MemberCommand>& commands, Services& worker,
                           const LineSocket& client) {
  Questions questions;
  for (const auto& [member, request] : commands)
    questions.emplace_back(member, cluster::Question{.kind = cluster::Question::Command,
                                                     .text = to_line(request),
                                                     .to_all = request.value("command", "") == "purge"});
  return ask_each(questions, worker, client, [](const Heard& heard) {
    const Json word = Json::parse(heard.reply.cause, nullptr, false);
    if (word.contains("done")) return word.at("done");
    return Json{{"problem", word.contains("error") ? word.at("error") : "it did not finish the command"},
                {"reached", true}};
  });
}

Json run_everywhere(const Json& request, Services& worker, const LineSocket& client) {
  const cluster::RosterPtr roster = roster_of(worker);
  std::vector<MemberCommand> commands;
  for (const cluster::MemberPtr& member : roster->members) commands.push_back({member, request});
  run_each(commands, worker, client);
  return {{"listed", roster->self.has_value()}};
}

}  // namespace proxy::control
