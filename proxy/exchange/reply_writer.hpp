// Everything that goes to a client goes through here: a head and a body source in, a reply out.
#pragma once

#include "proxy/context/context.hpp"
#include "proxy/doors/doors.hpp"
#include "proxy/http/reply_head.hpp"

namespace proxy::exchange {

using http::ReplyHead;

// Sees a reply as the origin meant it, before the mirror changes its links.
class Onlooker {
 public:
  // It must send the reply on. `text` is the status line and fields.
  virtual Task<bool> pass_on(Bytes text, ReplyHead head, BodySource& body) = 0;

 protected:
  ~Onlooker() = default;
};

class ReplyWriter final : public upstream::InterimSink, Pinned {
 public:
  ReplyWriter(Job& job, const Services& services, const http::Request& request)
      : job_(job), services_(services), request_(request) {}

  void begin(Channel& client, const Config& config);
  // Once the request's framing is known. Until its body has been read, a reply must close the connection.
  void expect_body(BodySource& request_body) { request_body_ = &request_body; }
  [[nodiscard]] bool has_read_head() const { return request_body_ != nullptr; }
  [[nodiscard]] bool has_read_whole_request() const {
    return request_body_ != nullptr && !request_.is_connect() && request_body_->done();
  }

  void use_mirror(doors::MirrorVisit visit) {
    mirror_ = std::make_unique<doors::MirrorVisit>(std::move(visit));
  }

  void show_next_to(Onlooker& onlooker) { onlooker_ = &onlooker; }

  // Emptied, for the status line and fields of the next send() or open_tunnel().
  std::string& new_head();
  Task<bool> send(ReplyHead head, BodySource& body) {
    if (onlooker_ != nullptr) return std::exchange(onlooker_, nullptr)->pass_on(head_, head, body);
    return mirror_ ? send_mirrored(head, body) : send_as_it_is(head, body);
  }
  Task<bool> send_page(int status, std::string body, std::string fields = {});
  Task<bool> send_failure(const http::Failure& failure);
  // Returns the head, for the tunnel to send with its first bytes.
  Bytes open_tunnel(int status);
  Bytes accept_connect();

  bool has_room_for_interim() override { return client_->flush() || client_->error() != 0; }
  void send_interim(const http::Response& response) override;

  // A client that has closed looks like one that has only shut down its sending, until it is sent something.
  // So this sends the bytes that every reply starts with. One that has gone resets, which shows as an error.
  void probe_if_closed();

  [[nodiscard]] bool has_started() const { return status_ != 0; }
  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] std::optional<std::uint64_t> length() const { return length_; }
  [[nodiscard]] bool keeps_alive() const { return keep_alive_; }
  // The body's source failed, and its framing shows the client that.
  [[nodiscard]] bool is_plainly_short() const { return is_plainly_short_; }
  [[nodiscard]] Bytes content_type() const { return content_type_; }
  [[nodiscard]] std::size_t memory_bytes() const { return head_.capacity(); }

  // If it is open, it counts the next body.
  usage::Tally tally;

 private:
  Task<bool> send_mirrored(ReplyHead head, BodySource& body);
  Task<bool> send_as_it_is(ReplyHead head, BodySource& body);
  // Less what a probe has sent.
  Bytes unsent_head() { return Bytes(head_).substr(std::exchange(sent_ahead_, 0)); }

  Job& job_;
  const Services& services_;
  const http::Request& request_;
  Channel* client_ = nullptr;
  const Config* config_ = nullptr;
  BodySource* request_body_ = nullptr;
  std::unique_ptr<doors::MirrorVisit> mirror_;
  Onlooker* onlooker_ = nullptr;
  std::string head_;
  std::string content_type_;
  std::size_t sent_ahead_ = 0;
  std::optional<std::uint64_t> length_;
  int status_ = 0;
  bool keep_alive_ = false;
  bool is_plainly_short_ = false;
};

}  // namespace proxy::exchange
