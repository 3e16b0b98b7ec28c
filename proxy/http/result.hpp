#pragma once

#include <boost/system/result.hpp>

#include "proxy/http/failure.hpp"

namespace proxy::http {

// Boost calls this when the value of a failed Result is taken.
[[noreturn]] inline void throw_exception_from_error(const Failure& failure,
                                                    const boost::source_location& /*place*/) {
  throw std::logic_error("a failure was taken for a value: " + failure.cause);
}

}  // namespace proxy::http

namespace proxy {

// What a phase of a request gives: its value, or why the request cannot go on.
template <class T = void>
using Result = boost::system::result<T, http::Failure>;

}  // namespace proxy
