// The coroutine that each phase of a request is.
//
// It starts at once and, as most phases never wait, usually ends before its caller awaits it. Frames are
// recycled, so a request allocates nothing.
#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <utility>

namespace proxy {

void* allocate_frame(std::size_t size);
void free_frame(void* frame, std::size_t size) noexcept;
void release_spare_frames();

// Yields whether the phase went well.
class [[nodiscard]] Task {
 public:
  struct promise_type {
    struct ResumeCaller : std::suspend_always {
      static std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };

    // NOLINTNEXTLINE(misc-new-delete-overloads): a coroutine frame is freed by the sized form.
    static void* operator new(std::size_t size) { return allocate_frame(size); }
    static void operator delete(void* frame, std::size_t size) noexcept { free_frame(frame, size); }

    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void return_value(bool value) { result = value; }
    [[noreturn]] void unhandled_exception() { std::terminate(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
    bool result = false;
  };

  Task() = default;
  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  [[nodiscard]] bool await_ready() const { return handle_.done(); }
  void await_suspend(std::coroutine_handle<> caller) const { handle_.promise().caller = caller; }
  bool await_resume() const { return handle_.promise().result; }

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}
  std::coroutine_handle<promise_type> handle_;
};

}  // namespace proxy
