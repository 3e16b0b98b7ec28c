// The calls that start programs, end this one, or decide whether a signal interrupts a wait.
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <wordexp.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "sdp/preload/hooks.hpp"
#include "sdp/preload/process.hpp"

using namespace sdp::preload;  // NOLINT(google-build-using-namespace): the C library's names are global.

namespace {

void prepare(void (*step)()) {
  if (inside || Runtime::running() == nullptr) return;
  const Call call;
  step();
}

// Gathers the arguments of the execl() family, and calls `exec` with them. `rest` is left after their null.
template <class Exec>
int with_argument_list(const char* first, va_list& rest, Exec exec) {
  va_list counted;
  va_copy(counted, rest);
  std::size_t count = 1;
  for (const char* one = first; one != nullptr; one = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** list = static_cast<char**>(alloca(count * sizeof(char*)));  // A signal handler may not allocate.
  list[0] = const_cast<char*>(first);
  for (std::size_t index = 1; index < count; ++index) list[index] = va_arg(rest, char*);
  return exec(list);
}

}  // namespace

// A vfork() child would change our tables in its parent's memory, and run no fork handler.
EXPORT pid_t vfork() noexcept { return fork(); }

EXPORT pid_t _Fork() noexcept { return static_cast<pid_t>(bare_fork(REAL(_Fork))); }

EXPORT int clone(int (*body)(void*), void* stack, int flags, void* argument, ...) noexcept {
  va_list rest;
  va_start(rest, argument);
  std::array<void*, 3> ids{};
  for (void*& id : ids) id = va_arg(rest, void*);
  va_end(rest);
  if (body == nullptr || !is_like_fork(flags)) {
    if ((flags & (CLONE_THREAD | CLONE_FILES)) == 0) prepare(prepare_for_spawn);
    return REAL(clone)(body, stack, flags, argument, ids[0], ids[1], ids[2]);
  }
  std::pair start(body, argument);
  const auto in_child = [](void* given) {
    after_bare_fork_in_child();
    const auto [its_body, its_argument] = *static_cast<decltype(start)*>(given);
    const int status = its_body(its_argument);
    prepare_for_exit(false);
    return status;
  };
  return static_cast<int>(
      bare_fork([&] { return REAL(clone)(in_child, stack, flags, &start, ids[0], ids[1], ids[2]); }));
}

// The C library's would end the parent without our hearing of it, and take the bridges along.
EXPORT int daemon(int keep_directory, int keep_streams) noexcept {
  const pid_t child = fork();
  if (child > 0) _exit(0);
  if (child < 0 || setsid() < 0) return -1;
  [[maybe_unused]] const bool moved = keep_directory == 0 && chdir("/") == 0;
  if (keep_streams != 0) return 0;
  const int null = open("/dev/null", O_RDWR);
  if (null < 0) return -1;
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null, fd);
  if (null > STDERR_FILENO) close(null);
  return 0;
}

EXPORT int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                       const posix_spawnattr_t* attributes, char* const* arguments,
                       char* const* environment) {
  prepare(prepare_for_spawn);
  return REAL(posix_spawn)(pid, path, actions, attributes, arguments, environment);
}

EXPORT int posix_spawnp(pid_t* pid, const char* file, const posix_spawn_file_actions_t* actions,
                        const posix_spawnattr_t* attributes, char* const* arguments,
                        char* const* environment) {
  prepare(prepare_for_spawn);
  return REAL(posix_spawnp)(pid, file, actions, attributes, arguments, environment);
}

EXPORT int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t* actions, int fd, int onto) noexcept {
  bridge_descriptor(fd);
  return REAL(posix_spawn_file_actions_adddup2)(actions, fd, onto);
}

EXPORT int system(const char* command) {
  prepare(prepare_for_spawn);
  return REAL(system)(command);
}

EXPORT FILE* popen(const char* command, const char* mode) {
  prepare(prepare_for_spawn);
  return REAL(popen)(command, mode);
}

EXPORT int wordexp(const char* words, wordexp_t* result, int flags) {
  if ((flags & WRDE_NOCMD) == 0) prepare(prepare_for_spawn);
  return REAL(wordexp)(words, result, flags);
}

EXPORT int execve(const char* path, char* const* arguments, char* const* environment) noexcept {
  prepare(prepare_for_exec);
  return REAL(execve)(path, arguments, environment);
}

EXPORT int execvpe(const char* file, char* const* arguments, char* const* environment) noexcept {
  prepare(prepare_for_exec);
  return REAL(execvpe)(file, arguments, environment);
}

EXPORT int fexecve(int fd, char* const* arguments, char* const* environment) noexcept {
  prepare(prepare_for_exec);
  return REAL(fexecve)(fd, arguments, environment);
}

EXPORT int execveat(int folder, const char* path, char* const* arguments, char* const* environment,
                    int flags) noexcept {
  prepare(prepare_for_exec);
  return static_cast<int>(REAL(syscall)(SYS_execveat, folder, path, arguments, environment, flags));
}

EXPORT int execv(const char* path, char* const* arguments) noexcept {
  return execve(path, arguments, environ);
}
EXPORT int execvp(const char* file, char* const* arguments) noexcept {
  return execvpe(file, arguments, environ);
}

EXPORT int execl(const char* program, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = with_argument_list(first, rest, [&](char** list) { return execv(program, list); });
  va_end(rest);
  return result;
}

EXPORT int execlp(const char* program, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = with_argument_list(first, rest, [&](char** list) { return execvp(program, list); });
  va_end(rest);
  return result;
}

EXPORT int execle(const char* program, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = with_argument_list(
      first, rest, [&](char** list) { return execve(program, list, va_arg(rest, char**)); });
  va_end(rest);
  return result;
}

EXPORT void _exit(int status) {
  prepare_for_exit(false);
  REAL(_exit)(status);
  __builtin_unreachable();
}

EXPORT void _Exit(int status) noexcept { _exit(status); }

EXPORT int sigaction(int number, const struct sigaction* action, struct sigaction* previous) noexcept {
  if (action != nullptr && (action->sa_flags & SA_RESTART) != 0 && action->sa_handler != SIG_IGN &&
      action->sa_handler != SIG_DFL) {
    restarting_handlers = true;
  }
  return REAL(sigaction)(number, action, previous);
}

EXPORT sighandler_t signal(int number, sighandler_t handler) noexcept {
  if (handler != SIG_IGN && handler != SIG_DFL) restarting_handlers = true;
  return REAL(signal)(number, handler);
}
