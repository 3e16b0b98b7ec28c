#pragma once

#include <boost/asio/append.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>

#include "sdp/asio/driver.hpp"

namespace sdp::asio {

// Ends an operation that was counted by on_operation_started(). The handler never runs inside this call.
// Handlers are swapped into place, never assigned: in Boost 1.81 that assignment recurses without end.
template <class Handler, class... Results>
void complete(Driver& driver, Handler& handler, Results... results) {
  if (!handler) return;
  boost::asio::post(driver.context(), [call = std::move(handler), ... values = std::move(results)]() mutable {
    std::move(call)(std::move(values)...);
  });
  driver.on_operation_finished();
}

}  // namespace sdp::asio
