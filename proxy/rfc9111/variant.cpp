#include "proxy/rfc9111/variant.hpp"

#include "proxy/http/digest.hpp"

namespace proxy::rfc9111 {
namespace {

// Spacing around commas never matters, nor letter case and order among weighted members.
std::vector<std::string> members_of(Bytes list, bool weighted) {
  std::vector<std::string> members;
  while (!list.empty()) {
    const Bytes member = http::take_member(list);
    members.emplace_back(weighted ? http::lowered(member) : std::string(member));
    if (weighted) std::erase(members.back(), ' ');
  }
  if (weighted) std::ranges::sort(members);
  return members;
}

// Whether `language` alone has the full weight, so that an origin that has it would choose it.
bool is_first_choice(Bytes language, const std::vector<std::string>& accepted) {
  bool named = false;
  for (Bytes weight : accepted) {
    const Bytes name = http::take_until(weight, ';');
    if (weight.starts_with("q=0")) continue;
    if (name != language) return false;
    named = true;
  }
  return named;
}

}  // namespace

Variant::Variant(std::string digest, const http::Response& response)
    : values_(std::move(digest)), is_digest_(true) {
  if (!response.has(http::Name::Vary)) return;
  names_ = http::lowered(response.combined("vary").value_or(""));
  language_ = http::lowered(response.combined("content-language").value_or(""));
}

Variant::Variant(const http::Request& request, const http::Response& response) : Variant("", response) {
  values_ = values_of(request);
  is_digest_ = false;
}

std::string Variant::values_of(const http::Request& request) const {
  std::string values;
  for (Bytes list = names_; !list.empty();) {
    const Bytes name = http::take_member(list);
    const auto value = name.empty() ? std::nullopt : request.as_forwarded(name);
    const auto members =
        members_of(value.value_or(""), name == "accept-language" || name == "accept-encoding");
    // No field can hold a line end, so different requests never give the same text.
    http::append(values, name, value ? ":" : "");
    for (const std::string& member : members) http::append(values, member, "\r");
    values += '\n';
  }
  return values;
}

bool Variant::matches(const http::Request& request) const {
  if (names_.empty()) return true;
  const std::string values = values_of(request);
  if ((is_digest_ ? http::sha256(values) : values) == values_) return true;
  // A reply in the very language that is wanted most suits the request, whatever else it would accept.
  return names_ == "accept-language" && !language_.empty() &&
         is_first_choice(language_, members_of(request.as_forwarded(names_).value_or(""), true));
}

std::string Variant::digest() const { return is_digest_ || names_.empty() ? values_ : http::sha256(values_); }

}  // namespace proxy::rfc9111
