// Looks on as the origin's answer goes out: to record it, and to tell the pins whom the origin accepts.
#pragma once

#include "proxy/exchange/replay.hpp"
#include "proxy/lookup/answer.hpp"
#include "proxy/pins/blob_streams.hpp"
#include "proxy/pins/recording.hpp"

namespace proxy::exchange {

class Witness final : public Onlooker {
 public:
  Witness(const Context& context, const pins::Asking& asking, const Standings& standings,
          const lookup::Answer& answer, pins::Recording* recording, ReplyWriter& reply)
      : context_(context),
        asking_(asking),
        standings_(standings),
        answer_(answer),
        recording_(recording),
        reply_(reply) {}

  Task<bool> pass_on(Bytes text, ReplyHead head, BodySource& body) override;

 private:
  [[nodiscard]] bool needs_document() const;
  void describe(const ReplyHead& head);
  // Takes the secrets out of a body that is in hand.
  void take_document(const pins::TextSink& gathered, bool is_whole);
  Task<Done> tell_pins(const ReplyHead& head);
  Task<Done> keep_document();
  Task<bool> send_and_keep(ReplyHead head, BodySource& body);

  const Context& context_;
  const pins::Asking& asking_;
  const Standings& standings_;
  const lookup::Answer& answer_;
  pins::Recording* recording_;
  ReplyWriter& reply_;
  http::Response seen_;
  pins::Blanker blanker_{asking_.sites, asking_.request.url, asking_.credentials};
  pins::Record record_;
  std::string document_;
};

}  // namespace proxy::exchange
