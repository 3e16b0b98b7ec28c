#include "proxy/cluster/message.hpp"

#include <nlohmann/json.hpp>

namespace proxy::cluster {

// NOLINTBEGIN(misc-use-internal-linkage): the library finds these by their arguments' namespace.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Question, kind, text, to_self, key, client, user, account,
                                                usage_name, validator, coding, version, length, first, end,
                                                ahead, role, reader, is_of_crowd, may_be_referred,
                                                missed_news, to_all, roster_digest, home, known_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Reply, kind, cause, origin, origin_name, covers_outage,
                                                wait_us, sent_bytes, received_bytes, roster_digest,
                                                pins_digest, length)
// NOLINTEND(misc-use-internal-linkage)

namespace {

// MessagePack, because a request's head need not be UTF-8.
std::string packed(const nlohmann::json& message) {
  std::string note;
  nlohmann::json::to_msgpack(message, note);
  return note;
}

// The parser recurses, so a deep nest would overflow its stack. Ours are flat.
struct FlatOnly final : nlohmann::json_sax<nlohmann::json> {
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return false; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return !std::exchange(opened, true); }
  bool key(string_t& /*name*/) override { return true; }
  bool end_object() override { return true; }
  bool start_array(std::size_t /*size*/) override { return false; }
  bool end_array() override { return false; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

  bool opened = false;
};

template <class Message>
std::optional<Message> unpacked(Bytes note) {
  FlatOnly checker;
  if (!nlohmann::json::sax_parse(note, &checker, nlohmann::json::input_format_t::msgpack))
    return std::nullopt;
  try {
    return nlohmann::json::from_msgpack(note).get<Message>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

std::string encode(const Question& question) { return packed(question); }
std::string encode(const Reply& reply) { return packed(reply); }
std::optional<Question> decode_question(Bytes note) { return unpacked<Question>(note); }
std::optional<Reply> decode_reply(Bytes note) { return unpacked<Reply>(note); }

}  // namespace proxy::cluster
