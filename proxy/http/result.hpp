#pragma once

#include <boost/system/result.hpp>

#include "proxy/http/failure.hpp"

namespace proxy {

// What a phase of a request gives: its value, or why the request cannot go on.
template <class T = void>
using Result = boost::system::result<T, http::Failure>;

}  // namespace proxy
