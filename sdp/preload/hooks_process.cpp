// The calls that start programs, end this one, or decide whether a signal interrupts a wait.
#include <spawn.h>
#include <unistd.h>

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

}  // namespace

// A vfork() child would change our tables in its parent's memory, and run no fork handler.
EXPORT pid_t vfork() noexcept { return fork(); }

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

EXPORT int execve(const char* path, char* const* arguments, char* const* environment) noexcept {
  prepare(prepare_for_exec);
  return REAL(execve)(path, arguments, environment);
}

EXPORT int execvpe(const char* file, char* const* arguments, char* const* environment) noexcept {
  prepare(prepare_for_exec);
  return REAL(execvpe)(file, arguments, environment);
}

EXPORT int execv(const char* path, char* const* arguments) noexcept {
  return execve(path, arguments, environ);
}
EXPORT int execvp(const char* file, char* const* arguments) noexcept {
  return execvpe(file, arguments, environ);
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
