#include "proxy/fill/verdict.hpp"

#include "proxy/http/date.hpp"
#include "proxy/rfc9111/directives.hpp"

namespace proxy::fill {
namespace {

bool may_be_kept(const http::Request& request, const http::Response& reply) {
  const rfc9111::Directives directives = rfc9111::Directives::of(reply);
  return (!directives.is_private || request.is_protected) &&
         (!directives.forbids_storing(request) || directives.must_understand);
}

}  // namespace

Duration pause_asked_by(const http::Response& reply, std::time_t now) {
  constexpr std::time_t kSecondsMax = 60;
  const std::string text = reply.combined("retry-after").value_or("");
  const auto seconds = sdp::parse_decimal(text, INT32_MAX);
  const std::time_t asked =
      seconds ? static_cast<std::time_t>(*seconds) : http::parse_date(text).value_or(now) - now;
  return std::chrono::seconds(std::clamp<std::time_t>(asked, 0, kSecondsMax));
}

Reply judge(const Asked& asked, const http::Response& reply, std::time_t now) {
  const int status = reply.status;
  if (status >= 500 || status == 408 || status == 429)
    return {Verdict::TryLater, {}, pause_asked_by(reply, now)};
  // To a credential, "not found" may mean "not yours", and that must not take it from the others.
  const bool is_gone = (status == 404 || status == 410 || status == 416) && !asked.request.is_protected;
  if (status != 200 && status != 206 && !is_gone)
    return {status == 403 ? Verdict::Forbidden : Verdict::Refused};

  const rfc9111::Version& version = asked.version;
  if (!rfc9111::is_same_version(reply, version.coding, version.validator, version.length) ||
      !may_be_kept(asked.request, reply))
    return {Verdict::OtherVersion};
  const rfc9111::Part part = rfc9111::part_of(reply).value_or(rfc9111::Part{});
  if (part.first > asked.first || part.end.value_or(UINT64_MAX) <= asked.first) return {Verdict::Refused};
  const bool asked_for_all = asked.as_it_is || (asked.first == 0 && asked.end == version.length);
  return {status == 200 && !asked_for_all ? Verdict::IgnoresRanges : Verdict::HasOurRange, part};
}

}  // namespace proxy::fill
