#pragma once

#include "proxy/access/caller.hpp"
#include "proxy/http/response.hpp"
#include "proxy/relay/body_reader.hpp"
#include "proxy/upstream/pool.hpp"

namespace proxy::upstream {

// Takes 1xx replies.
class InterimSink {
 public:
  // If not, the fetch waits until its job is woken.
  virtual bool has_room_for_interim() = 0;
  virtual void send_interim(const http::Response& response) = 0;

 protected:
  ~InterimSink() = default;
};

// How far a fetch has got, kept up to date so that it is known even if the fetch fails.
struct Progress {
  std::optional<Address> upstream;
  bool via_parent = false;
  bool uploading = false;
  bool is_cut_off = false;  // The origin failed us or a member, and a stale reply took its place.
};

// What to fetch. A fetch that is for no client has none of the pointers.
struct Order {
  const http::Request& request;
  const access::Caller& caller;
  Progress& progress;
  BodyReader* body = nullptr;
  InterimSink* interim = nullptr;
  // Where a client keeps the connection that an origin has logged in as theirs.
  ConnectionPtr* own_connection = nullptr;
  // Ask whether this stored reply still holds, in place of the request's own conditions.
  const http::Response* validating = nullptr;
  bool whole = false;  // Leave out the request's range and conditions.
  bool as_head = false;
  Bytes path;          // If not the request's own.
  Bytes extra_fields;  // Whole lines.
  bool drops_body =
      false;  // So it gets a connection whose window is still small, and lets little of it come.
  Duration patience = kEndless;  // If less than upstream.response_timeout_ms.
};

// Appends the head that goes upstream. `parent` is null for the origin itself.
void append_request_head(std::string& out, const Order& order, const Parent* parent, const Config& config);

}  // namespace proxy::upstream
