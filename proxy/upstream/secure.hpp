// Turns a new connection into TLS to the origin, through a tunnel if it leads to a parent.
#pragma once

#include "proxy/http/result.hpp"
#include "proxy/http/url.hpp"
#include "proxy/upstream/parent_health.hpp"

namespace proxy::upstream {

struct SecureOrder {
  const Config& config;
  const http::Url& url;
  const Parent* parent;
  ParentWatch* watch;
};

Task<Result<>> make_secure(Job& job, Services& services, Connection& connection, const SecureOrder& order);

}  // namespace proxy::upstream
