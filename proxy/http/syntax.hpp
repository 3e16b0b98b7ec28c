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

struct LineEnds {
  bool crlf = false;
  bool bare_lf = false;
  bool bare_cr = false;  // Some versions of llhttp take one for the end of a field (CVE-2023-30589).
};
LineEnds find_line_ends(const Head& head);

// Fills in the fields and version. Returns what is wrong, or null; a head that is merely unfinished is not
// wrong.
const char* parse_head(Head& head, bool request, StartLine& line);

}  // namespace proxy::http
