#pragma once

#include <string>

#include "proxy/common.hpp"

namespace proxy::http {

// Why a request gets an error page.
struct Failure {
  int status = 0;
  Bytes kind;  // An error type of Proxy-Status (RFC 9209), which tells the side at fault.
  std::string cause;
  Bytes rule;  // That denied it.

  [[nodiscard]] bool has_page() const { return status != 0; }
  [[nodiscard]] bool is_denial() const { return status == 403 || status == 407; }
};

inline Failure bad_request(std::string cause, int status = 400) {
  return {status, "http_request_error", std::move(cause)};
}
inline Failure denied(std::string cause, int status = 403) {
  return {status, "http_request_denied", std::move(cause)};
}
inline Failure bad_reply(std::string cause) { return {502, "http_protocol_error", std::move(cause)}; }

// No page can be sent: the client has gone, or has part of a reply already.
inline Failure cut_off() { return {}; }

// The reason phrase of a status that we send ourselves.
Bytes reason_of(int status);

}  // namespace proxy::http
