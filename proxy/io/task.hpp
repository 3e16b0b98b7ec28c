// The coroutine that each phase of a request is.
//
// It starts at once and, as most phases never wait, usually ends before its caller awaits it. Frames are
// recycled, so a request allocates nothing.
#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <utility>

namespace proxy {

void* allocate_frame(std::size_t size);
void free_frame(void* frame, std::size_t size) noexcept;
void release_spare_frames();

template <class T>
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
    promise_type() noexcept {}  // Not an aggregate, or a compiler may make it from the coroutine's arguments.
    std::suspend_never initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    template <class Value = T>
    void return_value(Value&& value) {
      result.emplace(std::forward<Value>(value));
    }
    [[noreturn]] void unhandled_exception() { std::terminate(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
    std::optional<T> result = std::nullopt;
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
  T await_resume() const { return std::move(*handle_.promise().result); }

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}
  std::coroutine_handle<promise_type> handle_;
};

// What a task gives that has nothing to report.
struct Done {};

}  // namespace proxy
