// What one `acl` line tests, in our terms.
#pragma once

#include "proxy/squid/draft.hpp"

namespace proxy::squid {

// How Squid checks passwords.
struct Logins {
  std::string password_file;  // Empty if it is not by an htpasswd file.
  bool lower_case = true;
};

// Notes in `draft` what it cannot carry over. Not for the types any-of and all-of.
Bounds bounds_of_acl(const Line& acl, const Logins& logins, Draft& draft);

}  // namespace proxy::squid
