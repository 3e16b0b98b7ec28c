// Answers a request from a pin.
#pragma once

#include "proxy/exchange/reply_writer.hpp"
#include "proxy/pins/shelf.hpp"

namespace proxy::exchange {

// Who a request is to one of the pins of its origin.
struct Standing {
  pins::PinPtr pin;
  pins::Shown shown;
};
using Standings = std::vector<Standing>;

// The newest pin first.
Standings standings_of(const Context& context, const pins::Asking& asking);

struct Replay {
  pins::PinPtr pin;
  pins::Choice choice;
  std::vector<pins::StandIn> stand_ins;
};

// Unless the origin `is_out`, only what a stand-in vouches for counts. Unset if no pin may answer.
std::optional<Replay> find_replay(const Context& context, const pins::Asking& asking,
                                  const Standings& standings, bool is_out);
Task<Result<>> send_replay(const Context& context, const pins::Asking& asking, const Replay& replay,
                           ReplyWriter& reply);

// The parts of a replay.
pins::Records within_reach(const Context& context, pins::Records records);
Task<Result<std::string>> read_span(const Context& context, pins::PinPtr pin, pins::Span span);
// With its blanks. Empty if the range begins past its file's end.
Task<Result<std::string>> read_xet_list(const Context& context, pins::PinPtr pin, const pins::Choice& lists,
                                        Bytes range);
Task<Result<>> send_pinned(const Context& context, const pins::Pin& pin, const pins::Record& record,
                           rfc9111::Slice slice, Bytes head, BodySource& body, ReplyWriter& reply);

}  // namespace proxy::exchange
