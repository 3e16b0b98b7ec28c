#include "proxy/lookup/probe.hpp"

namespace proxy::lookup {

permission::Version version_of(const store::Entry& entry) {
  return {entry.response, entry.body->validator(), entry.body->length()};
}

Task<Result<upstream::FetchPtr>> send_probe(const Context& context, const permission::Probe& probe,
                                            std::uint64_t position) {
  const std::string range = probe.by_head ? "" : http::join("Range: bytes=", position, "-", position, "\r\n");
  const upstream::Order order{.request = context.request,
                              .caller = context.caller,
                              .progress = context.trail.fetch,
                              .whole = true,
                              .as_head = probe.by_head,
                              .extra_fields = range};
  co_return co_await upstream::Fetch::start(context.job, context.services.upstream, context.config, order);
}

Task<Result<Probed>> probe_stored(const Context& context, const store::Entry& stored) {
  using permission::Verdict;
  const permission::Version version = version_of(stored);
  const auto probe = permission::probe_for(context.site_rules(), context.request, version);
  if (!probe || (stored.body->ignores_ranges() && !probe->by_head)) co_return Probed{};
  for (std::size_t asked = 0;;) {
    const std::uint64_t position = probe->by_head ? 0 : probe->positions[asked++];
    Result<upstream::FetchPtr> fetch = co_await send_probe(context, *probe, position);
    if (!fetch) co_return fetch.error();
    const Verdict verdict = permission::judge(*probe, position, (*fetch)->response(), version);
    if (verdict == Verdict::Refused) co_return Probed{Probed::Refused, std::move(*fetch)};
    co_await (*fetch)->drain(context.job);
    if (verdict == Verdict::Unsettled) co_return Probed{};
    if (verdict == Verdict::YesToAll) stored.body->note_ranges_ignored();
    if (verdict == Verdict::YesToAll || asked == probe->positions.size())
      co_return Probed{Probed::Confirmed, std::move(*fetch), probe->slice};
  }
}

}  // namespace proxy::lookup
