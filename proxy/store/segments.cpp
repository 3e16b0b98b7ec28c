#include "proxy/store/segments.hpp"

namespace proxy::store {

Segment* Segments::at(std::uint64_t position) {
  auto after = by_first_.upper_bound(position);
  return after != by_first_.begin() && (--after)->second.end > position ? &after->second : nullptr;
}

std::uint64_t Segments::next_gap(std::uint64_t position, std::uint64_t most) const {
  auto next = by_first_.upper_bound(position);
  if (next != by_first_.begin()) --next;
  for (; next != by_first_.end() && next->first <= position && position < most; ++next)
    position = std::max(position, next->second.end);
  return std::min(position, most);
}

std::uint64_t Segments::next_start(std::uint64_t position) const {
  const auto after = by_first_.upper_bound(position);
  return after == by_first_.end() ? kNoEnd : after->first;
}

std::uint64_t Segments::put(const Segment& segment) {
  Segment* held = at(segment.first);
  if (held != nullptr && (!held->piece || held->piece != segment.piece)) return segment.first;
  if (held == nullptr) {
    held = &by_first_.emplace(segment.first, segment).first->second;
    held->end = held->first;
  }
  const std::uint64_t end = std::min(segment.end, next_start(segment.first));
  bytes_ += end - std::exchange(held->end, end);
  return end;
}

void Segments::erase(std::uint64_t first) {
  if (const auto node = by_first_.extract(first)) bytes_ -= node.mapped().end - first;
}

void Segments::erase_before(std::uint64_t position) {
  while (!by_first_.empty() && by_first_.begin()->second.end <= position) erase(by_first_.begin()->first);
}

}  // namespace proxy::store
