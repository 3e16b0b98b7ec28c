// Brings a range of a stored body from the origin, in jobs that belong to no client. They ask again after a
// cut or a stall, go round what others have brought, and end soon after the last reader has lost interest.
#pragma once

#include "proxy/cache/claim.hpp"
#include "proxy/exchange/connection_count.hpp"
#include "proxy/exchange/context.hpp"

namespace proxy::exchange {

// What the jobs of one range share. They are all on the worker of the request that caused them, and ask the
// origin in that request's own words.
struct Download : Pinned {
  enum class State : std::uint8_t {
    Unconfirmed,  // A client is waiting to learn whether the origin still has this version, so one try is
                  // all.
    Running,
    GivenUp,
  };

  Download(const Context& context, cache::EntryPtr stored, std::uint64_t range_end);

  Services& services;
  std::shared_ptr<const Config> config;
  http::Request request;
  access::Caller caller;
  cache::EntryPtr entry;
  std::uint64_t end;
  bool needs_no_reader = false;
  bool keeps_its_range = false;  // It is signed, so each try asks for all of it.
  State state = State::Running;
  Notifier on_state;
  ConnectionCount connections;
  std::size_t jobs = 0;
};

// With `fetch`, the claim is for that reply. Without, the origin is asked for the claim's bytes.
void start_body_fill(const std::shared_ptr<Download>& download, cache::ClaimPtr claim,
                     upstream::FetchPtr fetch = nullptr);

}  // namespace proxy::exchange
