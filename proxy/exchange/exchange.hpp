// One request and its reply, as a list of phases. exchange.cpp has the list; each phase has its own file.
//
// A phase yields false when the request cannot go on. If the client can still be told why, it has called
// fail(). Exchanges are recycled with their strings, so a request in the steady state allocates nothing.
#pragma once

#include "proxy/access/logins.hpp"
#include "proxy/cache/store.hpp"
#include "proxy/log/record.hpp"
#include "proxy/relay/pump.hpp"
#include "proxy/relay/stall.hpp"
#include "proxy/upstream/pool.hpp"

namespace proxy {

class Connection;
class Worker;

class Exchange final : public Job {
 public:
  explicit Exchange(Worker& worker);
  ~Exchange() override;

  // Serves the connection's next request, then hands the connection back or closes it.
  void serve(Connection& connection);
  [[nodiscard]] std::size_t memory_bytes() const;

 private:
  // exchange.cpp
  Task run();
  Task answer();
  Task linger();
  void begin();
  void record();
  void on_done() override;
  bool fail(http::Failure failure);

  // read_request.cpp
  Task read_request();
  bool check_request();

  // authorize.cpp
  Task authorize();
  Task authenticate();

  [[nodiscard]] access::Facts facts(const std::optional<Address>& destination) const;
  [[nodiscard]] access::Verdict verdict_on(const Address& destination) const;
  bool keep_permitted_addresses();
  bool deny(const access::Verdict& verdict);

  // reply.cpp
  [[nodiscard]] bool is_for_us() const;
  Task answer_ourselves();
  Task send_page(int status, Bytes body, Bytes fields = {});
  Task send_failure(const http::Failure& failure);
  Task flush_client();
  void end_head(std::optional<std::uint64_t> length, bool has_body);
  void append_cache_status();

  // connect.cpp
  Task resolve(Bytes host, std::uint16_t port);
  Task choose_route();
  Task connect(bool fresh);
  Task connect_to(Bytes host, std::uint16_t port, Bytes pool_key, bool fresh);
  bool fail_to_connect(Bytes endpoint, int error);
  [[nodiscard]] const Parent* parent() const { return parents_.empty() ? nullptr : parents_.front(); }
  bool pass_over_parent();

  // fetch.cpp
  Task fetch();
  Task read_response();
  void write_request_head();
  bool take_response_head();
  bool run_upload();

  // relay.cpp
  Task relay_response();
  Task tunnel();
  void write_response_head();
  [[nodiscard]] std::uint64_t bytes_moved() const;

  // cache_phase.cpp
  [[nodiscard]] bool is_cacheable_request() const;
  Task answer_with_cache();
  Task await_fetch(cache::Fetch* fetch);
  Task fetch_for_cache();
  void refresh_entry();
  bool start_storing();
  bool adopt(cache::EntryPtr entry);
  void invalidate();
  void refresh_in_background();

  // serve_stored.cpp
  Task serve_stored();
  // `left` is UINT64_MAX if the length is unknown.
  Task stream_stored(std::uint64_t left);
  std::size_t send_chunk(Bytes head, Bytes data);
  std::size_t send_stored(Bytes head, Bytes data);

  // What belongs to one request, and starts afresh with the next.
  struct State {
    std::optional<http::Failure> failure;
    std::shared_ptr<access::Logins::Login> login;
    upstream::ConnectionPtr upstream;
    cache::Directives asked;
    cache::EntryPtr entry;  // Being served, or validated.
    cache::Body::Cursor cursor;
    std::shared_ptr<sdp::Advert> advert;  // The client is reading the bytes at the cursor in place.
    std::unique_ptr<cache::Store::Lead> lead;
    log::Record record;
    TimePoint started;
    std::optional<TimePoint> tunnel_opened;
    std::int64_t requested_ms = 0;
    Pump::State upload = Pump::State::Done;
    bool keep_alive = false;
    bool body_read = false;  // The request's body has been read to its end.
    bool resolved = false;
    bool upstream_died = false;
    bool ends_at_close = false;
    bool heard_upstream = false;
    bool validating = false;
    bool stored = false;
    bool chunked = false;
  };

  Worker& worker_;
  Connection* connection_ = nullptr;  // Null for a refresh in the background.
  std::unique_ptr<Channel> absent_client_;
  Channel* client_ = nullptr;
  std::shared_ptr<const Config> config_;
  State state_;
  std::optional<Pump> upload_;
  http::Request request_;
  http::Response response_;
  std::string out_;         // A head being written.
  std::string small_body_;  // A request body kept, so that the request can be sent again.
  std::vector<Address> addresses_;
  std::vector<const Parent*> parents_;  // Those still to try; none for direct.
};

}  // namespace proxy
