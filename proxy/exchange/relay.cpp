// Passes a reply, or both directions of a tunnel, straight through.
#include "proxy/exchange/exchange.hpp"
#include "proxy/http/date.hpp"
#include "proxy/server/worker.hpp"

namespace proxy {

using http::Framing;
using http::Name;

std::uint64_t Exchange::bytes_moved() const {
  const Channel* upstream = state_.upstream ? state_.upstream->channel.get() : nullptr;
  return client_->bytes_in + client_->bytes_out +
         (upstream != nullptr ? upstream->bytes_in + upstream->bytes_out : 0);
}

void Exchange::write_response_head() {
  state_.record.status = response_.status;
  out_.clear();
  response_.append_status_line(out_);
  response_.append_fields(out_);
  if (!response_.has(Name::Date))
    http::append(out_, "Date: ", http::format_date(loop().unix_seconds()), "\r\n");
  http::append(out_, response_.minor_version == 0 ? "Via: 1.0 " : "Via: 1.1 ", config_->http.via_name,
               "\r\n");
}

Task Exchange::relay_response() {
  Channel& upstream = *state_.upstream->channel;
  const Framing framing = response_.framing;
  write_response_head();
  append_cache_status();
  const bool length_applies = !response_.has(Name::TransferEncoding) && response_.status != 204;
  end_head(length_applies ? response_.declared_length : std::nullopt, framing.kind != Framing::None);

  Pump download(loop(), BodyReader(upstream, framing), *client_, state_.chunked, out_);
  Stall stall;
  for (Pump::State state = download.run(); state != Pump::State::Done; state = download.run()) {
    const bool going = state <= Pump::State::Yielding && run_upload();
    const TimePoint deadline = stall.deadline(
        loop().now(), bytes_moved(),
        upstream.has_input() ? config_->http.idle_timeout : config_->upstream.response_timeout);
    if (!going || expired(deadline)) co_return false;
    co_await wait_unless(state == Pump::State::Yielding, deadline);
  }
  upload_.reset();
  if (response_.keep_alive && state_.upload == Pump::State::Done && !request_.is_connect() &&
      upstream.flush()) {
    worker_.upstreams.give(std::move(state_.upstream), config_->upstream);
  }
  co_return true;
}

Task Exchange::tunnel() {
  Channel& upstream = *state_.upstream->channel;
  if (upload_ && state_.upload != Pump::State::Done)
    co_return fail(http::bad_reply("the origin switched protocols before the request ended"));
  if (request_.is_connect()) {
    state_.record.status = 200;
    out_ = "HTTP/1.1 200 Connection established\r\n\r\n";
  } else {
    write_response_head();
    http::append(out_, "Connection: upgrade\r\nUpgrade: ", response_.combined("upgrade").value_or(""),
                 "\r\n\r\n");
  }
  state_.tunnel_opened = loop().now();
  state_.keep_alive = false;
  state_.body_read = true;

  const Framing endless{Framing::UntilClose};
  Pump down(loop(), BodyReader(upstream, endless), *client_, false, out_);
  Pump up(loop(), BodyReader(*client_, endless), upstream, false);
  Pump::State down_state = Pump::State::Waiting;
  Pump::State up_state = Pump::State::Waiting;
  // Each direction ends by itself, and its end is passed on as a half-close.
  const auto turn = [this](Pump& pump, Pump::State& state, Channel& to) {
    if (state > Pump::State::Yielding) return;
    state = pump.run();
    if (state == Pump::State::Yielding) wake();
    if (state == Pump::State::Done) to.shutdown();
  };
  for (Stall stall;;) {
    turn(down, down_state, *client_);
    turn(up, up_state, upstream);
    const TimePoint deadline = stall.deadline(loop().now(), bytes_moved(), config_->http.tunnel_idle_timeout);
    if (down_state == Pump::State::SourceFailed || up_state == Pump::State::SourceFailed ||
        expired(deadline)) {
      upstream.abort();
      co_return false;
    }
    if (down_state > Pump::State::Yielding && up_state > Pump::State::Yielding) co_return true;
    co_await wait(deadline);
  }
}

}  // namespace proxy
