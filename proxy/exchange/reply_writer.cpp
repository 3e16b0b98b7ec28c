#include "proxy/exchange/reply_writer.hpp"

#include "proxy/doors/mirror_reply.hpp"
#include "proxy/http/date.hpp"

namespace proxy::exchange {

void ReplyWriter::begin(Channel& client, const Config& config) {
  constexpr std::size_t kKeptHeadBytesMax = 4096;
  if (head_.capacity() > kKeptHeadBytesMax) std::string().swap(head_);
  client_ = &client;
  config_ = &config;
  request_body_ = nullptr;
  onlooker_ = nullptr;
  mirror_.reset();
  content_type_.clear();
  sent_ahead_ = 0;
  length_.reset();
  status_ = 0;
  keep_alive_ = is_plainly_short_ = false;
}

std::string& ReplyWriter::new_head() {
  head_.clear();
  return head_;
}

Task<bool> ReplyWriter::send_mirrored(ReplyHead head, BodySource& body) {
  const auto links = doors::relink_head(head_, head, *mirror_, request_, *config_);
  if (!links) co_return co_await send_as_it_is(head, body);
  doors::RelinkedBody relinked(body, *links);
  co_return co_await send_as_it_is(head, relinked);
}

Task<bool> ReplyWriter::send_as_it_is(ReplyHead head, BodySource& body) {
  status_ = head.status;
  if (head.has_body) length_ = head.length;
  if (!config_->log.access.empty()) content_type_ = head.content_type;
  const bool chunked = head.has_body && !head.length && request_.minor_version >= 1;
  const bool ends_at_close = head.has_body && !head.length && !chunked;
  keep_alive_ = request_.keep_alive && has_read_whole_request() && !ends_at_close && !services_.draining;
  if (head.length) http::append(head_, "Content-Length: ", *head.length, "\r\n");
  if (chunked) head_.append("Transfer-Encoding: chunked\r\n");
  if (!keep_alive_) {
    head_.append("Connection: close\r\n\r\n");
  } else {
    head_.append(request_.minor_version == 0 ? "Connection: keep-alive\r\n\r\n" : "\r\n");
  }

  if (ends_at_close) client_->reset_on_close(true);
  tally.watch(client_->bytes_out, client_->bytes_out + head_.size() - sent_ahead_);
  BodyWriter writer(job_.loop(), *client_,
                    {unsent_head(), chunked, !keep_alive_, config_->http.idle_timeout});
  const bool whole = co_await move_body(job_, body, writer);
  is_plainly_short_ = !whole && !ends_at_close && body.problem() != nullptr;
  if (whole && ends_at_close) client_->reset_on_close(false);
  co_return whole;
}

Task<bool> ReplyWriter::send_page(int status, std::string body, std::string fields) {
  tally.close();
  http::append(new_head(), "HTTP/1.1 ", status, " ", http::reason_of(status),
               "\r\nServer: sdproxy\r\nDate: ", http::format_date(job_.loop().unix_seconds()),
               "\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: "
               "nosniff\r\nCache-Control: no-store\r\n",
               fields);
  TextBody text(request_.is_head() ? Bytes{} : Bytes(body));
  const ReplyHead head{status, body.size(), true, "text/plain"};
  co_return co_await send(head, text);
}

Task<bool> ReplyWriter::send_failure(const http::Failure& failure) {
  std::string fields = http::join("Proxy-Status: ", config_->http.via_name, "; error=", failure.kind, "\r\n");
  if (failure.status == 407) fields += "Proxy-Authenticate: Basic realm=\"sdproxy\", charset=\"UTF-8\"\r\n";
  return send_page(failure.status,
                   http::join("sdproxy: ", failure.status, " ", http::reason_of(failure.status), "\n",
                              failure.cause, "\n"),
                   std::move(fields));
}

Bytes ReplyWriter::open_tunnel(int status) {
  status_ = status;
  head_.append("\r\n");
  return unsent_head();
}

Bytes ReplyWriter::accept_connect() {
  new_head().append("HTTP/1.1 200 Connection established\r\n");
  return open_tunnel(200);
}

void ReplyWriter::send_interim(const http::Response& response) {
  if (request_.minor_version == 0) return;
  response.append_status_line(new_head());
  response.append_fields(head_);
  client_->send({unsent_head(), "\r\n"});
}

void ReplyWriter::probe_if_closed() {
  constexpr Bytes kCommonStart = "HTTP/1.1 ";
  client_->flush();
  if (sent_ahead_ != 0 || !client_->peer_finished()) return;
  sent_ahead_ = kCommonStart.size();
  client_->send({kCommonStart});
}

}  // namespace proxy::exchange
