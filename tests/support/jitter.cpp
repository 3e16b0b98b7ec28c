// Preloaded into the proxy, this pauses at random after a mutex is unlocked. That widens the gaps between one
// thread's steps from nanoseconds to as much as 2 ms, so that races between workers show.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <random>

extern "C" [[gnu::visibility("default")]] int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  static const auto kUnlock =
      reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_unlock"));
  thread_local std::minstd_rand random(syscall(SYS_gettid));
  const int result = kUnlock(mutex);
  if (random() % 4 == 0) usleep(random() % 2000);
  return result;
}
