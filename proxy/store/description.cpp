#include "proxy/store/description.hpp"

#include <nlohmann/json.hpp>

#include "proxy/store/body.hpp"

namespace proxy::store {
namespace {

using nlohmann::json;

// A head need not be UTF-8.
json as_binary(Bytes text) { return json::binary({text.begin(), text.end()}); }
std::string as_text(const json& value) { return {value.get_binary().begin(), value.get_binary().end()}; }

}  // namespace

std::string describe(const Entry& entry) {
  const Body& body = *entry.body;
  const Entry::Saved saved = entry.saved();
  json fields{{"head", as_binary(saved.head)},
              {"born_ms", saved.born_ms},
              {"personal", saved.personal},
              {"validator", as_binary(body.validator())},
              {"trailers", as_binary(body.trailers())}};
  if (!entry.has_head()) fields["coding"] = as_binary(body.key().version.coding);
  if (saved.vetted) fields["vetted"] = true;
  if (body.digest == Body::Digest::Matched) fields["digest_matched"] = true;
  if (entry.origin) fields["origin"] = {entry.origin->address.text(), as_binary(entry.origin->full_name)};
  std::string text;
  json::to_cbor(fields, text);
  return text;
}

std::optional<Description> read_description(const disk::Record& record) {
  try {
    const json fields = json::from_cbor(record.description);
    const auto entry =
        std::make_shared<Entry>(Entry::Saved{as_text(fields.at("head")), record.variant, fields.at("born_ms"),
                                             fields.at("personal"), fields.value("vetted", false)});
    if (const auto origin = fields.find("origin"); origin != fields.end()) {
      const auto address = Address::parse(origin->at(0).get<std::string>());
      if (!address) return std::nullopt;
      entry->origin = {*address, as_text(origin->at(1))};
    }
    rfc9111::Version version{as_text(fields.at("validator")), rfc9111::coding_of(entry->response),
                             record.length};
    if (entry->has_head()) {
      version.identify(record.variant);
    } else {
      version.coding = as_text(fields.at("coding"));
      version.id = record.variant;
    }
    return Description{entry, version, as_text(fields.at("trailers")), fields.value("digest_matched", false)};
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

std::shared_ptr<Entry> entry_without_head(const rfc9111::Version& version) {
  return std::make_shared<Entry>(Entry::Saved{.variant = version.id});
}

}  // namespace proxy::store
