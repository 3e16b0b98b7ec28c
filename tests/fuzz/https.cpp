// A request through the mirror or an interception, its key and credentials, and the links in a page.
#include "proxy/doors/doors.hpp"
#include "proxy/permission/expiry.hpp"
#include "proxy/permission/permission.hpp"
#include "proxy/rfc9111/version.hpp"
#include "proxy/sites/key.hpp"
#include "sdp/base/invariant.hpp"

namespace {

using namespace proxy;  // NOLINT(google-build-using-namespace)

const Config& config_with_a_site() {
  static const Config config = [] {
    Config made;
    sites::Site& site = made.sites.emplace_back();
    site.add_host(".a.test");
    site.signature_parameters.add("sig*");
    site.dropped_parameters.add("ns");
    site.path_tokens.add("^/t/[^/]+");
    return made;
  }();
  return config;
}

void check_links(Bytes page) {
  const sites::Links links{doors::mirror_list(config_with_a_site()), "proxy", "a.test"};
  std::string whole;
  std::string in_parts;
  SDP_INVARIANT(links.rewrite(page, true, whole) == page.size());
  const std::size_t taken = links.rewrite(page.substr(0, page.size() * 2 / 3), false, in_parts);
  links.rewrite(page.substr(taken), true, in_parts);
  SDP_INVARIANT(whole == in_parts);
  static_cast<void>(links.rewrite_reference(page));
  static_cast<void>(links.rewrite_value(page));
}

void check_permission(const sites::Site& site, const http::Request& request, Bytes input) {
  const auto life = permission::grant_life(site, request, 1'700'000'000'000, Milliseconds(5000));
  SDP_INVARIANT(life.count() >= 0 && life.count() <= 5000);
  http::Response reply;
  reply.gather(input);
  if (!reply.complete() || reply.parse(false) || !permission::may_keep(site, request, reply)) return;
  http::Response kept;
  kept.gather(permission::head_to_keep(site, reply));
  SDP_INVARIANT(!kept.parse(true) && !kept.has(http::Name::SetCookie));
  const permission::Version version{kept, rfc9111::strong_validator(reply), 100};
  const rfc9111::Slice given = permission::slice_given(request, reply);
  SDP_INVARIANT(reply.status != 206 || given.first + given.count == rfc9111::part_of(reply)->end);
  const auto probe = permission::probe_for(site, request, version);
  if (!probe) return;
  for (const std::uint64_t position : probe->positions) {
    SDP_INVARIANT(position >= probe->slice.first && position - probe->slice.first < probe->slice.count);
    permission::judge(*probe, position, reply, version);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Config& config = config_with_a_site();
  Bytes input(reinterpret_cast<const char*>(data), size);
  check_links(input);
  http::Request request;
  input.remove_prefix(request.gather(input));
  if (!request.complete() || request.parse()) return 0;
  const bool entered = doors::is_for_the_mirror(request, config)
                           ? doors::enter_by_mirror(request, config).has_value()
                           : doors::enter_by_interception(request, {"a.test:443", {}}).has_value();
  if (!entered || request.parse_url()) return 0;
  const sites::Site* site = sites::site_of(config.sites, request.url.host);
  SDP_INVARIANT(site != nullptr && request.url.secure && request.url.port == 443);
  sites::choose_key(site, request);
  SDP_INVARIANT(request.key().starts_with(http::join(request.url.origin, "/")));
  SDP_INVARIANT(request.is_protected || !request.has(http::Name::Authorization));
  check_permission(*site, request, input);
  return 0;
}
