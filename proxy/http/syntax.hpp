// llhttp, run over a whole head. What the head means for framing is decided elsewhere, by our own rules.
#pragma once

#include "proxy/http/head.hpp"

namespace proxy::http {

struct StartLine {
  Bytes target;  // Of a request.
  Bytes reason;  // Of a response.
  int status = 0;
  unsigned major_version = 0;
};

// Fills in the fields and version. Returns what is wrong, or null; a head that is merely unfinished is not
// wrong.
const char* parse_head(Head& head, bool request, StartLine& line);

}  // namespace proxy::http
