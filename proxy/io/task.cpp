#include "proxy/io/task.hpp"

#include <array>
#include <memory>
#include <new>

namespace proxy {
namespace {

constexpr std::size_t kStep = 64;
constexpr std::size_t kFramesKeptMax = 1 << 17;

struct FreeFrame {
  FreeFrame* next;
};

struct FreeFrames {
  void clear() {
    for (FreeFrame*& frame : by_size) {
      while (frame != nullptr) ::operator delete(std::exchange(frame, frame->next));
    }
    count = 0;
  }

#ifdef SDPROXY_SANITIZED
  std::array<FreeFrame*, 1> by_size{};  // Recycling would hide a use after free.
#else
  std::array<FreeFrame*, 64> by_size{};
#endif
  std::size_t count = 0;
};

// It has no destructor, because each use would then have to ask whether the thread has set one up.
constinit thread_local FreeFrames free_frames;

[[gnu::noinline]] void* new_frame(std::size_t size) {
  thread_local const std::unique_ptr<FreeFrames, void (*)(FreeFrames*)> clear_at_thread_exit(
      &free_frames, [](FreeFrames* frames) { frames->clear(); });
  return ::operator new(size);
}

std::size_t class_of(std::size_t size) { return (size + kStep - 1) / kStep; }

}  // namespace

void release_spare_frames() { free_frames.clear(); }

void* allocate_frame(std::size_t size) {
  FreeFrames& frames = free_frames;
  const std::size_t size_class = class_of(size);
  if (size_class >= frames.by_size.size() || frames.by_size[size_class] == nullptr)
    return new_frame(size_class * kStep);
  --frames.count;
  return std::exchange(frames.by_size[size_class], frames.by_size[size_class]->next);
}

void free_frame(void* frame, std::size_t size) noexcept {
  FreeFrames& frames = free_frames;
  const std::size_t size_class = class_of(size);
  if (size_class >= frames.by_size.size() || frames.count == kFramesKeptMax) return ::operator delete(frame);
  ++frames.count;
  frames.by_size[size_class] = new (frame) FreeFrame{frames.by_size[size_class]};
}

}  // namespace proxy
