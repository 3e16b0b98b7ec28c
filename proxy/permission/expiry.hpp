// When a credential says that it ends. What it says is not checked, so it can only shorten a grant.
#pragma once

#include <ctime>

#include "proxy/http/request.hpp"
#include "proxy/sites/site.hpp"

namespace proxy::permission {

// The earliest in a query, as AWS, CloudFront, Google and Azure write it. Unset if there is none.
std::optional<std::time_t> expiry_of_query(Bytes query);
// Of an Authorization that holds a JSON Web Token.
std::optional<std::time_t> expiry_of_token(Bytes authorization);

// How long the origin's yes to this request may stand, which is no time if its signature's end is unknown.
std::chrono::milliseconds grant_life(const sites::Site& site, const http::Request& request,
                                     std::int64_t now_ms, std::chrono::milliseconds most);

}  // namespace proxy::permission
