#include "proxy/lookup/outage.hpp"

namespace proxy::lookup {
namespace {

constexpr Duration kLookPeriod = Milliseconds(50);
// A near origin that is back answers within this, and then decides at once.
constexpr Duration kTrialTime = Milliseconds(100);

Task<Done> ask_for_a_sign(Job& job, Services& services, KeptRequest& asker) {
  const Bytes origin = asker.request.url.origin;
  const TimePoint began = job.loop().now();
  const TimePoint deadline = began + asker.config->upstream.outage_patience;
  const upstream::Order order{asker.request, asker.caller, asker.trail.fetch};
  Task<std::optional<Result<upstream::FetchPtr>>> asking = job.unless(
      upstream::Fetch::start(job, services.upstream, asker.config, order),
      [&job, deadline] { return job.expired(deadline); }, kLookPeriod);
  const std::optional<Result<upstream::FetchPtr>> fetch = co_await asking;
  // A failure that comes at once costs the requests no wait, so they may as well try.
  fetch ? services.outages.note_heard(origin, job.loop().now())
        : services.outages.note_silent(origin, began, job.loop().now());
  co_return Done{};
}

// False if another has just been sent.
bool send_sign_probe(const Context& context) {
  Services& services = context.services;
  const http::Url& url = context.request.url;
  if (!services.outages.claim_probe(url.origin, services.loop.now())) return false;
  const auto asker = std::make_shared<KeptRequest>(context);
  http::Request& request = asker->request;
  request.clear();
  request.gather(http::join("HEAD ", url.origin, "/ HTTP/1.1\r\nHost: ", url.authority,
                            "\r\nUser-Agent: sdproxy\r\n\r\n"));
  if (request.parse() || request.parse_url()) return false;
  start_errand(services.loop, services.jobs,
               [&services, asker](Job& job) { return ask_for_a_sign(job, services, *asker); });
  return true;
}

}  // namespace

Task<std::optional<Result<Answer>>> unless_silent(const Context& context, Task<Result<Answer>> answering,
                                                  Duration patience, std::function<bool()> is_futile) {
  const Loop& loop = context.job.loop();
  const auto gives_up = [&context, &loop, patience, is_futile = std::move(is_futile), began = loop.now(),
                         trial_ends = TimePoint{}]() mutable {
    Outages& outages = context.services.outages;
    const Bytes origin = context.request.url.origin;
    const Outages::State state = outages.of(origin);
    if (is_futile && is_futile()) return true;
    if (loop.now() < state.silent_until) {
      if (trial_ends == TimePoint{} && send_sign_probe(context)) trial_ends = loop.now() + kTrialTime;
      return loop.now() >= trial_ends;
    }
    const TimePoint quiet_since = std::max(began, state.heard_at);
    if (loop.now() >= quiet_since + (patience / 3)) send_sign_probe(context);
    if (loop.now() <
        quiet_since + std::max(patience, quiet_since == began ? Duration{} : 2 * Outages::kProbePause))
      return false;
    outages.note_silent(origin, quiet_since, loop.now());
    return true;
  };
  return context.job.unless(std::move(answering), gives_up, kLookPeriod);
}

}  // namespace proxy::lookup
