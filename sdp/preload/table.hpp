// Which descriptors are ours to answer. For any other, a call costs one load before it goes to the C library.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "sdp/base/pinned.hpp"
#include "sdp/preload/ref.hpp"

namespace sdp::preload {

// What dup() shares: a socket or an epoll set. Used only under the runtime's lock.
class File : Pinned {
 public:
  enum class Kind : std::uint8_t { Socket, Epoll };

  explicit File(Kind of_kind) : kind(of_kind) {}
  virtual ~File() = default;

  // Whether we, not the kernel, know when it is ready.
  [[nodiscard]] virtual bool is_emulated() const = 0;
  // The poll() events that hold now.
  virtual unsigned readiness() = 0;
  virtual void on_last_close() = 0;
  // In a forked child: lets go of what belongs to the parent's engine, without touching it.
  virtual void abandon() = 0;
  [[nodiscard]] int fd() const { return descriptors.empty() ? -1 : descriptors.front(); }

  const Kind kind;
  std::size_t references = 0;  // For Ref.
  std::vector<int> descriptors;
  std::uint64_t waiters = 0;  // A bit for each thread to wake when readiness may have changed.
};

inline constexpr int kDescriptorsMax = 1 << 20;

enum class Owner : std::uint8_t { Program, Tracked, Library, LibraryAndChild };
extern std::atomic<Owner> owners[kDescriptorsMax];  // Must need no constructor.
// Set while this thread runs our code, whose own calls must go straight to the C library.
extern constinit thread_local bool inside __attribute__((tls_model("initial-exec")));

inline Owner owner_of(int fd) {
  return static_cast<unsigned>(fd) < kDescriptorsMax ? owners[fd].load(std::memory_order_relaxed)
                                                     : Owner::Program;
}
inline bool is_tracked(int fd) { return owner_of(fd) == Owner::Tracked && !inside; }

// The rest needs the runtime's lock.
File* find_file(int fd);
template <class T>
Ref<T> find(int fd) {
  File* file = find_file(fd);
  return file != nullptr && file->kind == T::kKind ? static_cast<T*>(file) : nullptr;
}
void track(int fd, File& file);
void untrack(int fd);
std::vector<Ref<File>> all_files();
// Leaves every descriptor to the kernel, and frees nothing.
void forget_files();
void set_owner(int fd, Owner owner);
// One past the highest descriptor ever given an owner.
int descriptors_end();

}  // namespace sdp::preload
