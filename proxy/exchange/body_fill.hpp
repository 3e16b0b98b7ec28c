// Brings a range of a stored body from the origin, in jobs that belong to no client. They ask again after a
// cut or a stall, go round what others have brought, and end soon after the last reader has lost interest.
#pragma once

#include "proxy/cache/claim.hpp"
#include "proxy/exchange/connection_count.hpp"
#include "proxy/exchange/context.hpp"

namespace proxy::exchange {

struct StripePlan;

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
  // For one stripe of `whole`, from the origin.
  Download(const Download& whole, std::uint64_t stripe_end);

  void set_state(State next) {
    state = next;
    on_state.notify();
  }

  Services& services;
  std::shared_ptr<const Config> config;
  http::Request request;
  access::Caller caller;
  cache::EntryPtr entry;
  std::uint64_t end;
  bool needs_no_reader = false;
  bool keeps_its_range = false;  // It is signed, so each try asks for all of it.
  // One of many short ones, so its job lasts until its bytes are written, and counting jobs bounds memory.
  bool is_stripe = false;
  std::weak_ptr<StripePlan> plan;  // Set if members of the cluster bring it, in place of these jobs.
  State state = State::Running;
  Notifier on_state;
  ConnectionCount connections;
  std::size_t jobs = 0;
};

// With `fetch`, the claim is for that reply. Without, the origin is asked for the claim's bytes.
void start_body_fill(const std::shared_ptr<Download>& download, cache::ClaimPtr claim,
                     upstream::FetchPtr fetch = nullptr);

}  // namespace proxy::exchange
