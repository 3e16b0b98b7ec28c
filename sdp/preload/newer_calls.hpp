// Calls that glibc 2.28's headers lack. We define them whatever we are built with, since the program that we
// are loaded into may be newer.
#pragma once

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sdp/preload/real.hpp"

// These numbers are the same on every architecture.
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif
#ifndef CLOSE_RANGE_UNSHARE
#define CLOSE_RANGE_UNSHARE (1U << 1)
#define CLOSE_RANGE_CLOEXEC (1U << 2)
#endif

#if !__GLIBC_PREREQ(2, 34)
EXPORT int close_range(unsigned first, unsigned last, int flags) noexcept;
EXPORT void closefrom(int first) noexcept;
EXPORT int execveat(int folder, const char* path, char* const* arguments, char* const* environment,
                    int flags) noexcept;
#endif
#if !__GLIBC_PREREQ(2, 35)
EXPORT int epoll_pwait2(int fd, epoll_event* events, int count, const timespec* timeout,
                        const sigset_t* signals);
#endif
