#include "proxy/exchange/exchange.hpp"

#include "proxy/server/worker.hpp"

namespace proxy {
namespace {
constexpr auto kLingerTime = std::chrono::seconds(2);
constexpr std::size_t kKeptTextBytesMax = 4096;
constexpr std::size_t kFramesBytes = 1024;  // The coroutines of a request that waits.
}  // namespace

Exchange::Exchange(Worker& worker) : Job(worker.loop()), worker_(worker) {}

Exchange::~Exchange() {
  cancel();
  upload_.reset();
}

void Exchange::serve(Connection& connection) {
  connection_ = &connection;
  client_ = &connection.channel();
  state_.record.client = connection.peer;
  state_.record.transport = connection.transport;
  begin();
  start(run());
}

void Exchange::begin() {
  client_->actor = this;
  if (config_ != worker_.config_pointer()) config_ = worker_.config_pointer();
  state_.started = loop().now();
  state_.record.bytes_sent = client_->bytes_out;
  state_.record.bytes_received = client_->bytes_in;
}

Task Exchange::run() {
  bool whole = co_await read_request();
  if (request_.text.empty()) co_return whole;
  if (whole) whole = co_await answer();
  state_.lead.reset();
  if (!whole && state_.failure) whole = co_await send_failure(*state_.failure);
  if (whole && state_.ends_at_close) client_->reset_on_close(false);
  if (!whole) client_->abort();  // A reply cut short must never look complete.
  state_.keep_alive &= whole;
  state_.record.aborted = !whole;
  record();
  if (whole && !state_.body_read) co_await linger();
  co_return whole;
}

Task Exchange::answer() {
  const bool allowed = co_await authorize();
  if (!allowed) co_return false;
  if (is_for_us()) co_return co_await answer_ourselves();
  if (is_cacheable_request()) co_return co_await answer_with_cache();
  const bool answered = co_await fetch();
  if (!answered) co_return false;
  // A direct CONNECT has no reply.
  if (request_.is_connect() ? parent() == nullptr || response_.status / 100 == 2 : response_.status == 101)
    co_return co_await tunnel();
  invalidate();
  if (start_storing()) co_return co_await serve_stored();
  co_return co_await relay_response();
}

// Closing on unread input would reset the connection, and could take our reply with it.
Task Exchange::linger() {
  const TimePoint deadline = loop().now() + kLingerTime;
  client_->shutdown();
  while (!client_->at_end() && !client_->read_failed() && !expired(deadline)) {
    co_await wait_unless(client_->read(loop().scratch()) > 0, deadline);
  }
  co_return true;
}

bool Exchange::fail(http::Failure failure) {
  state_.failure = std::move(failure);
  return false;
}

void Exchange::record() {
  log::Record& record = state_.record;
  record.elapsed = Clock::now() - state_.started;
  record.bytes_sent = client_->bytes_out - record.bytes_sent;
  record.bytes_received = client_->bytes_in - record.bytes_received;
  if (!worker_.config().log.access.empty()) {
    record.end_ms = loop().unix_ms();
    record.method = request_.method;
    record.authority = request_.url.authority;
    record.path = request_.url.path;
    record.user = facts({}).user;
    record.content_type = (state_.entry ? state_.entry->response : response_).get(http::Name::ContentType);
    if (state_.failure) record.content_type = "text/plain";
  }
  ++connection_->requests;
  loop().coalescer().on_reply(loop().now() - std::exchange(connection_->last_replied, loop().now()));
  worker_.record(record, state_.tunnel_opened ? *state_.tunnel_opened - state_.started : record.elapsed);
}

void Exchange::on_done() {
  const bool keep_alive = state_.keep_alive;
  upload_.reset();
  std::destroy_at(&state_);
  std::construct_at(&state_);
  request_.clear();
  response_.clear();
  small_body_.clear();
  parents_.clear();
  for (std::string* text : {&request_.text, &request_.url.key, &response_.text, &out_, &small_body_}) {
    if (text->capacity() > kKeptTextBytesMax) std::string().swap(*text);
  }
  absent_client_.reset();
  if (config_ != worker_.config_pointer()) config_.reset();
  if (Connection* connection = std::exchange(connection_, nullptr))
    keep_alive ? connection->become_idle() : connection->close();
  worker_.recycle(*this);
}

std::size_t Exchange::memory_bytes() const {
  const auto& upstream = state_.upstream;
  return sizeof *this + kFramesBytes + request_.memory_bytes() + response_.memory_bytes() + out_.capacity() +
         small_body_.capacity() +
         (upstream ? sizeof(upstream::Connection) + upstream->channel->memory_bytes() : 0);
}

}  // namespace proxy
