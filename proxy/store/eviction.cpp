#include "proxy/store/eviction.hpp"

#include <algorithm>
#include <utility>

namespace proxy::store {

void Eviction::add(Item& item) {
  Queue& queue = queue_of(item);
  queue.items.push_back(item);
  ++queue.count;
  queue.bytes += item.bytes;
}

void Eviction::remove(Item& item) {
  Queue& queue = queue_of(item);
  item.hook.unlink();
  --queue.count;
  queue.bytes -= item.bytes;
}

void Eviction::resize(Item& item, std::size_t bytes) {
  queue_of(item).bytes += bytes - std::exchange(item.bytes, bytes);
}

void Eviction::on_hit(Item& item) {
  if (item.note_hit()) return;
  remove(item);
  item.is_protected = true;
  add(item);
}

std::size_t Eviction::take(Queue& queue, std::size_t bytes, const Need& need, std::vector<Item*>& victims) {
  std::size_t taken = 0;
  // Twice round at most: one that was hit lately is spared the first time.
  for (std::size_t visits = 2 * queue.count; visits > 0 && taken < bytes && !queue.items.empty(); --visits) {
    Item& item = *queue.items.dequeue();
    if (item.hit_lately.exchange(false) || need.in_use(item)) {
      queue.items.push_back(item);
    } else {
      victims.push_back(&item);
      taken += item.bytes;
    }
  }
  return taken;
}

std::vector<Eviction::Item*> Eviction::choose(const Need& need) {
  std::vector<Item*> victims;
  if (need.bytes > bytes_to_be_had(need.limit, need.proven)) return victims;
  std::size_t freed = take(protected_, std::min(need.bytes, excess(need.limit)), need, victims);
  const auto missing = [&] { return need.bytes - std::min(need.bytes, freed); };
  freed += take(probation_, missing(), need, victims);
  if (need.proven) freed += take(protected_, missing(), need, victims);
  if (missing() == 0) return victims;
  for (; !victims.empty(); victims.pop_back()) queue_of(*victims.back()).items.push_front(*victims.back());
  return victims;
}

}  // namespace proxy::store
