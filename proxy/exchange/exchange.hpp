// One request and its reply: the job that runs the phases in turn. Each phase has its own file.
//
// Exchanges are recycled with their strings, so a request in the steady state allocates nothing.
#pragma once

#include "proxy/exchange/reply_writer.hpp"
#include "proxy/log/activity.hpp"

namespace proxy::pins {
class Recording;
}

namespace proxy::exchange {

struct Client {
  Channel* channel = nullptr;
  Address address;
  Transport transport = Transport::Tcp;
  upstream::ConnectionPtr* own_connection = nullptr;  // See upstream::Order.
  const doors::Interception* interception = nullptr;
  std::optional<std::uint32_t> unix_user;
  std::shared_ptr<pins::Recording> recording;  // Set if it is a command that is being pinned.
};

class Exchange : public Job {
 public:
  explicit Exchange(Services& services) : Job(services.loop), services_(services) {}
  ~Exchange() override { cancel(); }

  // Serves the client's next request.
  void serve(const Client& client);
  [[nodiscard]] std::size_t memory_bytes() const;
  [[nodiscard]] log::Activity activity() const;
  // Resets the connection at the exchange's next turn.
  void end_soon();

 protected:
  [[nodiscard]] bool is_member_call() const { return is_member_call_; }
  [[nodiscard]] std::uint64_t bytes_sent() const { return client_.channel->bytes_out - start_.bytes_sent; }
  [[nodiscard]] std::uint64_t bytes_received() const {
    return client_.channel->bytes_in - start_.bytes_received;
  }
  virtual Task<Done> serve_member(const Context& call, Channel& member) = 0;
  // `measured` ends when a tunnel opens.
  virtual void on_replied(const log::Record& record, Duration measured) = 0;
  // The connection goes on inside this session. Comes before on_finished().
  virtual void on_intercepted(tls::SessionPtr session, doors::Interception interception) = 0;
  // The exchange is free again.
  virtual void on_finished(bool keep_alive) = 0;

 private:
  Task<Done> run();
  Result<> admit();
  Result<Door> come_through_door();
  Task<Result<>> respond();
  Task<Result<>> respond_by_intercepting(const upstream::Order& order);
  [[nodiscard]] bool is_logged_in_at_origin() const;
  [[nodiscard]] Bytes phase() const;
  Task<Done> linger();
  void report(bool whole, const http::Failure* failure = nullptr);
  void note_trouble(const http::Failure* failure);
  bool is_wanted() final;
  void on_done() final;

  Services& services_;
  std::shared_ptr<const Config> config_;
  Client client_;
  http::Request request_;
  BodyReader request_body_;
  access::Caller caller_;
  Trail trail_;
  const Context context_{*this, services_, config_, request_, caller_, trail_};
  ReplyWriter reply_{*this, services_, request_};

  struct Start {
    TimePoint time;
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
  } start_;
  tls::SessionPtr opened_session_;
  TimePoint tunnel_opened_ = kNever;
  TimePoint probe_client_at_ = kNever;
  bool keep_alive_ = false;
  bool reported_ = false;
  bool must_end_ = false;
  bool is_member_call_ = false;
};

}  // namespace proxy::exchange
