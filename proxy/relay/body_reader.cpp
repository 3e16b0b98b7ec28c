#include "proxy/relay/body_reader.hpp"

namespace proxy {

using http::Framing;

void BodyReader::begin(Channel& from, Framing framing) {
  if (kind_ == Framing::Chunked) chunks_ = {};
  from_ = &from;
  remaining_ = framing.kind <= Framing::Length ? framing.length : UINT64_MAX;
  kind_ = framing.kind;
}

bool BodyReader::take_if_small(std::string& into) {
  if (kind_ != Framing::Length || remaining_ > Channel::kReadBytes) return false;
  const Bytes input = from_->peek(remaining_);
  const std::size_t taken = input.size() == remaining_ ? input.size() : 0;
  into.append(input.substr(0, taken));
  from_->consume(taken);
  advance(taken);
  return done();
}

bool BodyReader::done() {
  if (kind_ == Framing::Chunked) return chunks_.done();
  return kind_ == Framing::UntilClose ? from_->at_end() : remaining_ == 0;
}

const char* BodyReader::problem() {
  if (chunks_.problem() != nullptr) return chunks_.problem();
  if (done()) return nullptr;
  if (from_->at_end()) return "the connection closed before the body ended";
  return from_->read_failed() ? "the connection broke before the body ended" : nullptr;
}

std::size_t BodyReader::read_pieces(Pieces into) {
  if (kind_ == Framing::Chunked || done()) return BodySource::read_pieces(into);
  if (is_held_back()) return 0;
  const std::size_t count = from_->read_pieces(into);
  advance(count);
  return count;
}

std::size_t BodyReader::read_kept(Buffer into, const std::shared_ptr<const void>& keeper) {
  if (done() || is_held_back()) return 0;
  if (kind_ != Framing::Chunked) {
    const std::size_t count = from_->read_kept(into.first(limit(into.size())), keeper);
    advance(count);
    return count;
  }
  std::size_t count = 0;
  // Bounded by input, not output, so that an endless run of empty-looking chunks still returns.
  for (std::size_t taken = 0; taken < into.size() && !done() && chunks_.problem() == nullptr;) {
    const Bytes input = from_->peek(into.size() - taken);
    if (input.empty()) break;
    Bytes rest = input;
    for (Bytes data = chunks_.decode(rest); !data.empty(); data = chunks_.decode(rest)) {
      count += data.copy(into.data() + count, data.size());
    }
    from_->consume(input.size() - rest.size());
    taken += input.size() - rest.size();
  }
  return count;
}

}  // namespace proxy
