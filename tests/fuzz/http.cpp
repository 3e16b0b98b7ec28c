// The request and response paths. What we accept and write again must parse to the same fields.
#include <fuzzer/FuzzedDataProvider.h>

#include "proxy/http/chunked.hpp"
#include "proxy/rfc9111/conditional.hpp"
#include "proxy/rfc9111/stored_head.hpp"
#include "proxy/rfc9111/version.hpp"
#include "sdp/base/invariant.hpp"

namespace {

using namespace proxy;  // NOLINT(google-build-using-namespace)

void check_rewritten(const http::Head& head) {
  std::string text = "HTTP/1.1 200 OK\r\n";
  head.append_fields(text);
  text += "\r\n";
  http::Response again;
  SDP_INVARIANT(again.gather(text) == text.size() && !again.parse(false));
  SDP_INVARIANT(
      std::cmp_equal(again.fields.size(), std::ranges::count(head.fields, false, &http::Field::hop_by_hop)));
  SDP_INVARIANT(again.framing.kind == http::Framing::UntilClose);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Bytes input(reinterpret_cast<const char*>(data), size);
  http::Request request;
  input.remove_prefix(request.gather(input));
  if (!request.complete()) request.check_start();
  if (!request.complete() || request.parse() || request.parse_url()) return 0;
  check_rewritten(request);
  SDP_INVARIANT(request.url.key.find_first_of(" \r\n") == std::string::npos);

  http::Response response;
  input.remove_prefix(response.gather(input));
  if (!response.complete() || response.parse(request.is_head())) return 0;
  check_rewritten(response);
  if (const auto part = rfc9111::part_of(response); part && response.status == 206)
    SDP_INVARIANT(part->first < part->end && part->end <= part->length);
  const auto asked = rfc9111::Directives::of(request);
  if (rfc9111::is_storable(request, asked, response)) {
    const rfc9111::StoredHead entry(request, response, {1'700'000'000'000, 1'700'000'000'000}, "fuzz");
    SDP_INVARIANT(entry.variant.matches(request));
    SDP_INVARIANT(rfc9111::StoredHead(entry.saved()).variant.matches(request));
    static_cast<void>(entry.use_for(asked, 1'700'000'009'000));
    rfc9111::is_not_modified(request, entry.response);
    const rfc9111::Slice slice = rfc9111::select_range(request, entry.response, 100);
    SDP_INVARIANT(slice.first + slice.count <= 100);
  }
  for (http::ChunkDecoder decoder; !input.empty() && !decoder.done() && decoder.problem() == nullptr;)
    decoder.decode(input);
  return 0;
}
