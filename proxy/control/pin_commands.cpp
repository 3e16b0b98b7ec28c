#include "proxy/control/pin_commands.hpp"

#include "proxy/control/cluster_commands.hpp"
#include "proxy/control/on_worker.hpp"
#include "proxy/pins/archive.hpp"
#include "proxy/upkeep/pin_sync.hpp"

namespace proxy::control {
namespace {

using pins::PinPtr;

constexpr std::int64_t kLifeSecondsMax = std::int64_t{3660} * 24 * 3600;
constexpr std::size_t kLackedNamesMax = 1000;

bool is_protected(const pins::Pin& pin, const pins::Record& record) {
  return !pin.manifest.is_open_to_all && !record.reader.empty();
}

Json summary_of(pins::Pin& pin) {
  const pins::Manifest& manifest = pin.manifest;
  Json unkept = Json::array();
  for (const pins::Record& record : manifest.records) {
    if (!record.is_of_download() && unkept.size() < kLackedNamesMax)
      unkept.push_back(http::join(record.method, " ", record.url));
  }
  return {
      {"name", manifest.name},
      {"id", manifest.id},
      {"owner", manifest.owner},
      {"created", manifest.created_ms / 1000},
      {"expires", manifest.expires_ms / 1000},
      {"cluster", manifest.is_for_cluster},
      {"bytes", pin.bytes},
      {"replies", std::ranges::count_if(manifest.records, &pins::Record::is_of_download)},
      {"protected", std::ranges::count_if(manifest.records, std::bind_front(is_protected, std::ref(pin)))},
      {"whole", pin.lacking().empty()},
      {"not_kept", unkept}};
}

Json line_of(const pins::Pin& pin, const pins::Record& record) {
  Json line{{"method", record.method},
            {"url", record.url},
            {"status", record.status},
            {"size", record.size},
            {"sha256", record.sha256.empty() ? Json() : Json(record.sha256)},
            {"protected", is_protected(pin, record)}};
  if (!record.range.empty()) line["range"] = record.range;
  http::Response head;
  head.gather(record.head);
  head.parse(true);
  for (const char* name : {"x-repo-commit", "docker-content-digest"}) {
    if (const auto value = head.combined(name)) line["resolved"] = *value;
  }
  return line;
}

Task<std::string> copy_pin(Job& job, Services& worker, std::string id, cluster::MemberPtr from) {
  auto problems = co_await upkeep::learn_pins(job, worker, from);
  const PinPtr pin = worker.pins.find(id);
  if (!pin)
    co_return problems.contains(id) ? problems[id]
    : problems.contains("")         ? problems[""]
                                    : "it has been removed";
  co_return co_await upkeep::fetch_lacking(job, worker, pin, from);
}

class PinCommand {
 public:
  PinCommand(const Json& request, Services& worker, LineSocket& client)
      : request_(request), worker_(worker), client_(client) {}

  Json add(const Hooks& hooks) {
    const std::shared_ptr<const Config> config = config_of(worker_);
    if (!config->cache.enabled) throw std::runtime_error("cache.enabled is false");
    pins::Manifest manifest{.name = request_.at("name"), .owner = user_, .is_for_cluster = is_for_cluster()};
    pins::check_name(manifest.name);
    const std::int64_t life = life_ms();
    const auto recording = std::make_shared<pins::Recording>(shelf_, std::move(manifest));
    const auto abandon = [](pins::Draft* draft) { draft->is_abandoned = true; };
    const std::unique_ptr<pins::Draft, decltype(abandon)> even_if_it_fails(recording->draft.get());
    PinPtr pin;
    try {
      record_command(recording, *config, client_, hooks);
      pin = recording->shelve(life);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(http::join("nothing is pinned: ", error.what()));
    }
    return settle(pin);
  }

  Json import() {
    check_operator();
    const sdp::UniqueFd file = client_.take_attached();
    const bool for_cluster = is_for_cluster();
    pins::Draft draft(shelf_, user_);
    pins::Manifest manifest = pins::read_archive(file.get(), draft, progress());
    if (request_.contains("seconds")) manifest.expires_ms = pins::unix_ms() + life_ms();
    if (manifest.expires_ms <= pins::unix_ms())
      throw std::runtime_error("the pin has expired; give it a new life with --for");
    manifest.id = pins::new_id();
    manifest.name = request_.value("name", manifest.name);
    manifest.owner = user_;
    manifest.is_for_cluster = for_cluster;
    manifest.is_open_to_all = request_.value("public", false);
    return settle(shelf_.shelve(draft, std::move(manifest)));
  }

  Json export_pin() {
    const PinPtr pin = named().front();
    if (!is_operator_ && pin->refuses_its_maker())
      throw std::runtime_error("the origin has since refused a credential that made this pin");
    pins::write_archive(*pin, client_.take_attached().get(), progress());
    return summary_of(*pin);
  }

  Json list() {
    for (const PinPtr& pin : shelf_.all()) {
      if (is_operator_ || pin->manifest.owner == user_) client_.send(summary_of(*pin));
    }
    const pins::Shelf::Usage usage = shelf_.usage(user_);
    return {{"bytes", usage.bytes}, {"limit", usage.limit}};
  }

  Json show() {
    const PinPtr pin = named().front();
    for (const pins::Record& record : pin->manifest.records) {
      if (record.is_of_download()) client_.send(line_of(*pin, record));
    }
    if (pin->manifest.is_for_cluster && worker_.peers.membership.roster()) {
      run_everywhere({{"command", "pin"}, {"action", "lacks"}, {"id", pin->manifest.id}}, worker_, client_);
    } else {
      Json line{{"member", config_of(worker_)->server.listen.front().text()}, {"self", true}};
      line.update(lacks_of(*pin));
      client_.send(line);
    }
    return summary_of(*pin);
  }

  Json remove() {
    const std::vector<PinPtr> pins = named();
    remove_all(pins);
    return summary_of(*pins.front());
  }

  // These two are what members ask of each other.
  Json lacks() {
    check_operator();
    const PinPtr pin = shelf_.find(request_.at("id").get<std::string>());
    if (!pin) throw std::runtime_error("it does not have the pin");
    return lacks_of(*pin);
  }

  Json copy() {
    check_operator();
    const cluster::MemberPtr from =
        roster_of(worker_)->find(Address::parse(request_.at("from").get<std::string>()).value_or(Address{}));
    if (!from) throw std::runtime_error("its list of members differs");
    const auto problem = await_errand<std::string>(
        worker_, client_, [&worker = worker_, id = request_.at("id").get<std::string>(), from](Job& job) {
          return copy_pin(job, worker, id, from);
        });
    if (!problem.empty()) throw std::runtime_error(problem);
    return Json::object();
  }

 private:
  void check_operator() const {
    if (!is_operator_) throw std::runtime_error("only the proxy's own user and root may do that");
  }

  [[nodiscard]] bool is_for_cluster() const {
    const bool wanted = request_.value("cluster", false);
    if (wanted && !roster_of(worker_)->self)
      throw std::runtime_error("this proxy is not among cluster.members");
    return wanted;
  }

  [[nodiscard]] std::int64_t life_ms() const {
    const std::int64_t seconds = request_.at("seconds");
    if (seconds < 1 || seconds > kLifeSecondsMax)
      throw std::runtime_error("a pin may last from a second to ten years");
    return seconds * 1000;
  }

  [[nodiscard]] pins::OnBytes progress() const {
    return [this, next_word = TimePoint{}](std::uint64_t bytes, std::uint64_t length) mutable {
      if (Clock::now() < next_word) return;
      next_word = Clock::now() + Milliseconds(100);
      client_.send({{"bytes", bytes}, {"length", length}});
    };
  }

  static Json lacks_of(pins::Pin& pin) {
    const std::set<std::string> all = pin.lacking();
    const std::vector some(
        all.begin(),
        std::next(all.begin(), static_cast<std::ptrdiff_t>(std::min(all.size(), kLackedNamesMax))));
    return {{"files_lacking", all.size()}, {"lacks", some}};
  }

  // The newest first. Two members may each have made one of a name.
  [[nodiscard]] std::vector<PinPtr> named() const {
    const std::string name = request_.at("name");
    std::vector<PinPtr> found = shelf_.all();
    std::erase_if(found, [&](const PinPtr& pin) {
      return (pin->manifest.name != name && pin->manifest.id != name) ||
             (!is_operator_ && pin->manifest.owner != user_);
    });
    if (found.empty())
      throw std::runtime_error(
          http::join(is_operator_ ? "there is" : "you have", " no pin ", http::excerpt(name)));
    if (std::ranges::any_of(
            found, [&](const PinPtr& pin) { return pin->manifest.owner != found.front()->manifest.owner; }))
      throw std::runtime_error("several users have a pin of that name; give its id, from `sdproxy pin ls`");
    return found;
  }

  void remove_all(const std::vector<PinPtr>& doomed) {
    for (const PinPtr& pin : doomed) shelf_.remove(*pin);
    if (std::ranges::any_of(doomed, [](const PinPtr& pin) { return pin->manifest.is_for_cluster; }))
      await_errand<Done>(worker_, client_,
                         [&worker = worker_](Job& job) { return upkeep::announce_pins(job, worker); });
  }

  // It takes the place of its owner's earlier one of that name.
  Json settle(const PinPtr& pin) {
    std::vector<PinPtr> replaced = shelf_.all();
    std::erase_if(replaced, [&](const PinPtr& other) {
      return other == pin || other->manifest.name != pin->manifest.name || other->manifest.owner != user_;
    });
    remove_all(replaced);
    if (pin->manifest.is_for_cluster) spread(pin->manifest.id);
    return summary_of(*pin);
  }

  // Each member that has it passes it to two more, so that none sends more than a few copies.
  void spread(const std::string& id) {
    const cluster::RosterPtr roster = roster_of(worker_);
    std::vector<cluster::MemberPtr> holders;
    std::vector<cluster::MemberPtr> waiting;
    for (const cluster::MemberPtr& member : roster->members)
      (member->is_self ? holders : waiting).push_back(member);
    while (!waiting.empty() && !holders.empty()) {
      std::vector<MemberCommand> wave;
      for (; !waiting.empty() && wave.size() < 2 * holders.size(); waiting.pop_back())
        wave.push_back({waiting.back(),
                        {{"command", "pin"},
                         {"action", "copy"},
                         {"id", id},
                         {"from", holders[wave.size() % holders.size()]->address.text()}}});
      const std::vector<Json> results = run_each(wave, worker_, client_);
      for (std::size_t index = 0; index < wave.size(); ++index) {
        if (!results[index].contains("problem")) holders.push_back(wave[index].member);
      }
    }
  }

  const Json& request_;
  Services& worker_;
  LineSocket& client_;
  pins::Shelf& shelf_ = worker_.pins;
  const uid_t user_ = client_.peer_user();
  const bool is_operator_ = pins::is_operator(user_);
};

}  // namespace

Json run_pin_command(const Json& request, Services& worker, LineSocket& client, const Hooks& hooks) {
  PinCommand command(request, worker, client);
  const std::string action = request.at("action");
  if (action == "add") return command.add(hooks);
  if (action == "ls") return command.list();
  if (action == "show") return command.show();
  if (action == "rm") return command.remove();
  if (action == "export") return command.export_pin();
  if (action == "import") return command.import();
  if (action == "lacks") return command.lacks();
  if (action == "copy") return command.copy();
  throw std::runtime_error("this proxy does not know the command pin " + http::excerpt(action));
}

}  // namespace proxy::control
