#include "proxy/disk/record.hpp"

#include <xxhash.h>
#ifdef SDPROXY_XXH_DISPATCH
#include <xxh_x86dispatch.h>  // Chooses the vector code at run time.
#endif

#include <system_error>

namespace proxy::disk {
namespace {

std::uint64_t hash(Bytes bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace

std::uint64_t checksum(ObjectId id, std::uint64_t offset, Bytes bytes) {
  return hash(bytes, hash(std::to_string(offset), id));
}

std::uint64_t checksum(const Record& record) {
  const std::string length = record.length ? std::to_string(*record.length) : "";
  std::uint64_t sum = record.id;
  for (const Bytes part :
       {Bytes(record.key), Bytes(record.variant), Bytes(record.description), Bytes(length)})
    sum = hash(part, sum);
  return record.content ? hash(*record.content, sum) : sum;
}

void fail(const std::string& action) {
  const int cause = errno;
  const std::string message = "cannot " + action + ": " + std::generic_category().message(cause);
  if (cause == EMFILE || cause == ENFILE || cause == ENOMEM) throw Shortage(message);
  throw Fault(message);
}

}  // namespace proxy::disk
