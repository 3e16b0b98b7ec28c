// A request in, a head and a body source out: routes, parents, the pool and retries. It needs no client, and
// once it has its head it can move to another job.
#pragma once

#include "proxy/relay/body_writer.hpp"
#include "proxy/relay/pump.hpp"
#include "proxy/upstream/order.hpp"
#include "proxy/upstream/parent_health.hpp"

namespace proxy::upstream {

struct RecycleFetch {
  void operator()(Fetch* fetch) const;
};
using FetchPtr = std::unique_ptr<Fetch, RecycleFetch>;

class Fetch final : public BodyReader {
 public:
  // Ends with the final reply's head. The order need not outlive that, but for its body and own connection.
  static Task<Result<FetchPtr>> start(Job& job, Services& services,
                                      const std::shared_ptr<const Config>& config, const Order& order);
  // What a member of the cluster, which has been sent the request already, says of the reply that follows.
  struct Relayed {
    std::int64_t requested_ms = 0;
    std::optional<Destination> origin;
    bool head_only = false;
  };
  static Task<Result<FetchPtr>> take_relayed(Job& job, Services& services,
                                             const std::shared_ptr<const Config>& config, const Order& order,
                                             ConnectionPtr member, Relayed relayed);
  explicit Fetch(Services& services) : services_(services) {}

  // Empty for a CONNECT straight to its origin.
  [[nodiscard]] const http::Response& response() const { return response_; }
  [[nodiscard]] std::int64_t requested_ms() const { return requested_ms_; }
  // Unset if a parent chose it.
  [[nodiscard]] std::optional<Destination> origin() const;
  // The origin knows who is on this connection, so its reply is for that client alone.
  [[nodiscard]] bool is_logged_in() const { return !connection_->logged_in_at.empty(); }
  [[nodiscard]] bool is_relayed() const { return relayed_ != nullptr; }
  // The member has left the body to be read in stripes.
  [[nodiscard]] bool is_head_only() const { return relayed_ && relayed_->head_only; }
  [[nodiscard]] bool is_tunnel() const { return tunnel_; }
  [[nodiscard]] Channel& channel() const { return *connection_->channel; }
  // Its request's body could not be sent all at once.
  [[nodiscard]] bool has_streamed_request() const { return upload_.has_value(); }
  [[nodiscard]] bool is_request_sent() const {
    return !upload_ || upload_->pump.state() == Pump::State::Done;
  }
  void move_to(Job& job) { channel().actor = &job; }

  [[nodiscard]] std::uint64_t activity() const override {
    return channel().bytes_in + channel().bytes_out + (meter_ ? meter_->times_held() : 0);
  }
  [[nodiscard]] Duration patience() const override { return config_->upstream.response_timeout; }
  // Goes on sending the request's body. False if that is at fault; an origin that stops reading may still
  // answer.
  bool tend() override;

  // Reads a short body that is of no use, so that the connection can go back to the pool.
  Task<Done> drain(Job& job);
  // Keeps the connection if the exchange on it is whole, and becomes a spare.
  void recycle();

 private:
  struct Upload {
    Upload(Loop& loop, BodySource& body, Channel& to, const BodyWriter::Options& options)
        : writer(loop, to, options), pump(body, writer) {}
    BodyWriter writer;
    Pump pump;
  };

  // Why there is no reply.
  struct Setback {
    enum Kind : std::uint8_t {
      Final,
      StaleConnection,  // It had died in the pool.
      PeerDied,         // It may have acted on the request.
      NeverTaken,       // It cannot have.
    };
    Kind kind;
    http::Failure failure;
  };
  using Attempt = Task<std::optional<Setback>>;

  static FetchPtr take_spare(Services& services, const std::shared_ptr<const Config>& config);
  static Task<Result<FetchPtr>> follow_redirect(Job& job, FetchPtr first, const Order& order);
  Attempt attempt(Job& job, const Order& order, bool fresh);
  ConnectionPtr take_own_connection(Job& job, const Order& order);
  void send_request(Job& job, const Order& order);
  Attempt read_head(Job& job, const Order& order, ParentWatch* watch);
  // Leaves a final head complete. An interim one is passed on and cleared.
  Result<> take_head(const Order& order);
  void start_counting(const access::Caller& caller);
  void start_meter(const access::Caller& caller);
  Setback on_closed(bool heard);
  [[nodiscard]] bool can_resend(const Order& order) const;
  [[nodiscard]] const Parent* parent() const { return parents_.empty() ? nullptr : parents_.front(); }
  // The parent, unless it only carries our TLS.
  [[nodiscard]] const Parent* next_proxy() const { return connection_->trust ? nullptr : parent(); }

  Services& services_;
  std::shared_ptr<const Config> config_;
  ConnectionPtr connection_;
  ConnectionPtr* own_connection_ = nullptr;
  std::optional<Upload> upload_;
  std::unique_ptr<Relayed> relayed_;
  std::unique_ptr<Meter> meter_;
  usage::Tally tally_;
  http::Response response_;
  std::string head_;
  std::string small_body_;              // Kept, so that the request can be sent again.
  std::vector<const Parent*> parents_;  // Those still to try; none for direct.
  std::int64_t requested_ms_ = 0;
  std::uint64_t bytes_in_before_ = 0;
  bool answered_ = false;
  bool tunnel_ = false;
};

inline void RecycleFetch::operator()(Fetch* fetch) const { fetch->recycle(); }

}  // namespace proxy::upstream
