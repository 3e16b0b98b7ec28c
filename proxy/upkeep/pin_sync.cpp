#include "proxy/upkeep/pin_sync.hpp"

#include <nlohmann/json.hpp>

#include "proxy/pins/blob_streams.hpp"

namespace proxy::upkeep {
namespace {

constexpr std::size_t kFilesAtOnce = 4;

struct ListedPin {
  std::uint64_t bytes = 0;
  std::uint64_t verdicts = 0;
};
struct PinList {
  std::map<std::string, ListedPin> pins;
  std::map<std::string, std::int64_t> removed;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ListedPin, bytes, verdicts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PinList, pins, removed)

std::optional<PinList> parse_list(const std::string& text) {
  try {
    return nlohmann::json::parse(text).get<PinList>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

// One at a time, until it is destroyed.
using Turn = std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)>;
Task<Turn> await_turn(Job& job, std::atomic<bool>& is_taken) {
  while (is_taken.exchange(true)) co_await job.sleep_until(job.loop().now() + Milliseconds(10));
  co_return Turn(&is_taken, [](std::atomic<bool>* flag) { *flag = false; });
}

// Returns what went wrong, or nothing.
Task<std::string> fetch_file(Job& job, Services& services, cluster::MemberPtr from, Bytes pin, Bytes name,
                             BodySink& sink) {
  const cluster::Question question{
      .kind = cluster::Question::PinFile, .text = std::string(name), .key = std::string(pin)};
  Task<Result<cluster::Call>> asking = services.peers.ask(job, from, question);
  Result<cluster::Call> call = co_await asking;
  if (!call) co_return http::join(from->address.text(), ": ", call.error().cause);
  if (call->reply.kind != cluster::Reply::Follows)
    co_return http::join(from->address.text(), ": ", call->reply.cause);
  BodyReader body(call->channel(), {http::Framing::Length, call->reply.length});
  const bool is_whole = co_await move_body(job, body, sink);
  if (is_whole) services.peers.hang_up(std::move(*call));
  co_return is_whole ? "" : http::join("a file did not come whole from ", from->address.text());
}

Task<std::string> learn_pin(Job& job, Services& services, cluster::MemberPtr from, const std::string& id,
                            ListedPin listed) {
  pins::Shelf& shelf = services.pins;
  const pins::PinPtr held = shelf.find(id);
  if (held && held->verdicts_digest() == listed.verdicts) co_return "";
  if (const auto usage = shelf.usage(0); !held && usage.bytes + listed.bytes > usage.limit)
    co_return http::join("there is no room: all pins may take ", usage.limit, " bytes (pins.bytes_max)");
  pins::TextSink verdicts(job.loop(), pins::kVerdictsBytesMax);
  pins::TextSink manifest(job.loop(), pins::Manifest::kTextBytesMax);
  std::string problem = co_await fetch_file(job, services, from, id, pins::kVerdictsFile, verdicts);
  if (problem.empty() && !held)
    problem = co_await fetch_file(job, services, from, id, pins::kManifestFile, manifest);
  if (!problem.empty()) co_return problem;
  std::function<void()> work = [&shelf, held, lines = std::move(verdicts.text),
                                text = std::move(manifest.text)] {
    if (held) {
      held->merge_verdicts(lines);
      return held->save_verdicts();
    }
    pins::Manifest described = pins::parse_manifest(text);
    pins::Draft draft(shelf, described.owner);
    draft.take_room(pins::bytes_of(described));
    pins::write_whole(draft.folder / pins::kVerdictsFile, lines);
    shelf.shelve(draft, std::move(described));
  };
  Task<std::string> saving = pins::on_disk(job, shelf, std::move(work));
  co_return co_await saving;
}

// All on one worker.
struct Copying {
  pins::PinPtr pin;
  cluster::MemberPtr from;
  Turn turn;
  std::set<std::string> left;
  std::string problem;
};

Task<Done> copy_files(Job& job, Services& services, Copying& copying) {
  while (!copying.left.empty() && copying.problem.empty() && !services.draining) {
    const std::string blob = copying.left.extract(copying.left.begin()).value();
    pins::BlobSink sink(job, services.pins, copying.pin->folder, nullptr, blob);
    const std::string problem =
        co_await fetch_file(job, services, copying.from, copying.pin->manifest.id, blob, sink);
    if (problem.empty()) copying.pin->note_arrived(blob);
    if (!problem.empty()) copying.problem = sink.failed() ? sink.problem() : problem;
  }
  co_return Done{};
}

}  // namespace

std::string list_of_pins(pins::Shelf& shelf) {
  PinList list{.removed = shelf.removed()};
  for (const pins::PinPtr& pin : shelf.all()) {
    if (pin->manifest.is_for_cluster) list.pins[pin->manifest.id] = {pin->bytes, pin->verdicts_digest()};
  }
  return nlohmann::json(list).dump();
}

std::uint64_t digest_of_pins(pins::Shelf& shelf) { return disk::checksum(0, 0, list_of_pins(shelf)); }

Task<std::map<std::string, std::string>> learn_pins(Job& job, Services& services, cluster::MemberPtr from) {
  pins::Shelf& shelf = services.pins;
  std::map<std::string, std::string> problems;
  pins::TextSink text(job.loop(), std::size_t{16} << 20);
  std::string problem = "pins need a disk that works: set cache.disk_path";
  if (shelf.is_open()) problem = co_await fetch_file(job, services, from, "", "", text);
  const std::optional<PinList> list = parse_list(text.text);
  if (!problem.empty() || !list) {
    problems[""] = problem.empty() ? "its list of pins cannot be read" : problem;
    co_return problems;
  }
  const Turn turn = co_await await_turn(job, shelf.is_learning);
  const auto removed = shelf.removed();
  for (const auto& one : list->removed) {
    if (!pins::is_id(one.first) || removed.contains(one.first) || one.second <= pins::unix_ms()) continue;
    std::function<void()> work = [&shelf, one] { shelf.remove(one.first, one.second); };
    Task<std::string> removing = pins::on_disk(job, shelf, std::move(work));
    problem = co_await removing;
    if (!problem.empty()) problems[one.first] = problem;
  }
  for (const auto& one : list->pins) {
    if (removed.contains(one.first)) continue;
    problem = co_await learn_pin(job, services, from, one.first, one.second);
    if (!problem.empty()) problems[one.first] = problem;
  }
  co_return problems;
}

Task<std::string> fetch_lacking(Job& job, Services& services, pins::PinPtr pin, cluster::MemberPtr from) {
  Turn turn = co_await await_turn(job, pin->is_being_fetched);
  const auto copying =
      std::make_shared<Copying>(Copying{pin, std::move(from), std::move(turn), pin->lacking()});
  const Work work = [&services, copying](Job& copier) { return copy_files(copier, services, *copying); };
  co_await see_through(job, services.jobs, work, kFilesAtOnce);
  copying->turn.reset();
  co_return copying->problem.empty() && !pin->lacking().empty() ? "the member is stopping" : copying->problem;
}

Task<Done> announce_pins(Job& job, Services& services) {
  const cluster::RosterPtr roster = services.peers.membership.roster();
  if (!roster || !roster->self) co_return Done{};
  const cluster::Question news{.kind = cluster::Question::PinNews,
                               .home = roster->members[*roster->self]->address.text()};
  Task<Done> telling = services.peers.tell_all(job, roster, news);
  co_return co_await telling;
}

Task<Done> spread_refusal(Job& job, Services& services, pins::PinPtr pin) {
  std::function<void()> work = [pin] { pin->save_verdicts(); };
  Task<std::string> saving = pins::on_disk(job, services.pins, std::move(work));
  if (const std::string problem = co_await saving; !problem.empty())
    log::warning("a pin has not saved a refusal: " + problem);
  if (pin->manifest.is_for_cluster) co_await announce_pins(job, services);
  co_return Done{};
}

}  // namespace proxy::upkeep
