// Reads a stored body for a request, and has each gap that it comes to filled in that request's own words.
#pragma once

#include "proxy/fill/fill.hpp"

namespace proxy::fill {

// Its lanes have yet to be started.
FillPtr plan_gaps(const Context& context, const store::Entry& entry, const Terms& terms);

class Reader final : store::GapFiller {
 public:
  enum class For : std::uint8_t { Client, Warming, Member };

  // `fill` is set if one was started for its first gap.
  Reader(const Context& context, store::Stored& stored, store::StoredBody::Range range, For purpose,
         FillPtr fill = nullptr, std::optional<Duty> duty = std::nullopt)
      : context_(context),
        entry_(*stored.entry),
        duty_(duty),
        fill_(std::move(fill)),
        body(context.job, *entry_.body, stored.cursor, range, *this,
             purpose == For::Client    ? &context.services.served
             : purpose == For::Warming ? &to_no_client_
                                       : nullptr) {}

 private:
  bool fill(std::uint64_t position, std::uint64_t end) override;

  const Context& context_;
  const store::Entry& entry_;
  std::optional<Duty> duty_;
  FillPtr fill_;
  store::ServedBytes to_no_client_;

 public:
  store::StoredBody body;
};

}  // namespace proxy::fill
