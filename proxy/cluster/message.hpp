// What members say to each other. A field that the reader does not know is ignored, and one that is missing
// keeps the value given here, so releases can add to these.
#pragma once

#include <optional>

#include "proxy/common.hpp"

namespace proxy::cluster {

struct Question {
  enum Kind : std::uint8_t {
    Status,
    Object,    // Answer this request from your cache.
    Stripe,    // Send these bytes of this version.
    Forget,    // For its home: a request has changed this key. See to it that all discard these keys.
    Command,   // Run this line as your control socket would.
    Discard,   // Drop what you hold under these keys, one to a line.
    MayHash,   // Am I the one to check this version's digest?
    Hashed,    // It matched.
    Holding,   // For its home: I may come to hold this key.
    Lifeline,  // For its home: have a reply to these bytes at hand, in case the credential expires.
    Drop,      // Remove this key's version that has this validator.
    Shared,    // Answer this request as you do equal ones.
    Pause,     // The origin wants no request under this quota key for `known_ms`.
    Pay,       // `account` has taken `length` bytes from origins. How long must it wait?
    PinFile,   // Send this file of the pin `key`; with no key, your list of pins.
    PinNews,   // The pins of `home` have changed. Learn from it.
    Settle,    // I have fetched `length` bytes and delivered `end`. How many of those are saved?
  };

  unsigned kind = Status;
  std::string text;  // A request's head, keys or a command.
  bool to_self = false;
  bool missed_news = false;  // A Discard has not reached you.

  std::string key;     // If the member would choose another, its config differs.
  std::string client;  // These two are for the rules on destinations.
  std::string user;
  std::string account;
  std::string usage_name;

  std::string validator;
  std::string coding;
  std::string version;  // Its id.
  std::uint64_t length = 0;
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  std::uint64_t ahead = 0;   // The reader will soon want all up to here.
  unsigned role = 0;         // A store::Source: as what the member is asked.
  std::uint64_t reader = 0;  // The asker's id.
  bool is_of_crowd = false;
  bool may_be_referred = false;

  bool to_all = false;  // Every member must hear this Forget or Command, holder or not.
  std::uint64_t roster_digest = 0;
  std::string home;  // Of a Discard: it has known who holds its keys for only so long.
  std::uint64_t known_ms = 0;

  bool is_a_look = false;  // Not sent. Its failure keeps no work from the member, which may only be starting.
};

struct Reply {
  enum Kind : std::uint8_t {
    Declined,  // Try elsewhere. It may come in place of the rest of a stripe.
    Follows,   // The data is next.
    HeadOnly,  // An HTTP head is next, and the body is to be read in stripes.
    TimedOut,  // The origin did, so another try would only take as long again.
    Wait,      // Another member is hashing it.
    Matched,   // Another has.
    Referred,  // Many are reading it, so ask your relays.
  };

  unsigned kind = Declined;
  std::string cause;
  std::string origin;  // Its address; empty if a parent chose it.
  std::string origin_name;
  bool covers_outage = false;  // The origin could not be reached, so this is a stale reply.

  std::uint64_t wait_us = 0;
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
  std::uint64_t roster_digest = 0;
  std::uint64_t pins_digest = 0;
  std::uint64_t length = 0;  // Of a pin's file, or what is saved.
};

std::string encode(const Question& question);
std::string encode(const Reply& reply);
std::optional<Question> decode_question(Bytes note);
std::optional<Reply> decode_reply(Bytes note);

}  // namespace proxy::cluster
