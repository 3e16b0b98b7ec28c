#include "proxy/http/chunked.hpp"

#include "proxy/http/head.hpp"

namespace proxy::http {

Bytes ChunkDecoder::decode(Bytes& input) {
  while (!input.empty() && !done() && problem_ == nullptr) {
    if (state_ == State::Data) {
      const Bytes data = input.substr(0, remaining_);
      input.remove_prefix(data.size());
      remaining_ -= data.size();
      if (remaining_ == 0) state_ = State::DataEnd;
      return data;
    }
    const bool whole = input.find('\n') != Bytes::npos;
    line_.append(take_until(input, '\n'));
    if (line_.size() > kLineBytesMax) {
      problem_ = "a chunk line is longer than 4096 bytes";
    } else if (whole) {
      on_line(line_);
      line_.clear();
    }
  }
  return {};
}

void ChunkDecoder::on_line(Bytes line) {
  if (!line.ends_with('\r')) {
    problem_ = "a chunk line ends in LF, not CRLF";
    return;
  }
  line.remove_suffix(1);
  if (std::ranges::any_of(line, [](char c) { return is_control(c) && c != '\t'; })) {
    problem_ = "a chunk line holds a control character";
  } else if (state_ == State::Size) {
    on_size(line);
  } else if (state_ == State::Trailer) {
    on_trailer(line);
  } else if (line.empty()) {
    state_ = State::Size;
  } else {
    problem_ = "a chunk is longer than its size says";
  }
}

void ChunkDecoder::on_size(Bytes line) {
  const auto [end, error] = std::from_chars(line.begin(), line.end(), remaining_, 16);
  const Bytes extensions = trim({end, line.end()});
  if (error != std::errc{} || remaining_ > INT64_MAX ||
      !(extensions.empty() || extensions.starts_with(';'))) {
    problem_ = "a chunk size is not a hexadecimal number";
  }
  state_ = remaining_ == 0 ? State::Trailer : State::Data;
}

void ChunkDecoder::on_trailer(Bytes line) {
  constexpr NameSet kNotInTrailers =
      kHopByHop | NameSet{Name::Host, Name::Authorization, Name::CacheControl, Name::Expect};
  if (line.empty()) {
    state_ = State::Done;
    return;
  }
  trailer_bytes_ += line.size();
  const Bytes name = line.substr(0, line.find(':'));
  if (trailer_bytes_ > kTrailerBytesMax) {
    problem_ = "the trailers are longer than 8192 bytes";
  } else if (name.size() == line.size() || !is_token(name)) {
    problem_ = "a trailer is not a field";
  } else if (!kNotInTrailers.has(classify(name))) {
    append(trailers_, line, "\r\n");
  }
}

}  // namespace proxy::http
