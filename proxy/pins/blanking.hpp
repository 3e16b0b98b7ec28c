// Takes the tokens and signatures out of a reply, before it goes to the disk.
#pragma once

#include "proxy/http/response.hpp"
#include "proxy/pins/identity.hpp"

namespace proxy::pins {

struct Issued {
  std::string secret;
  bool is_unguessable = false;  // So whoever shows it later has had it from this reply.
};

// A shorter text could be in a reply by chance.
inline constexpr std::size_t kEchoedBytesMin = 16;

class Blanker {
 public:
  // For the reply to a request for `url`, which showed `credentials`.
  Blanker(const sites::Sites& sites, const http::Url& url, const std::vector<Credential>& credentials)
      : sites_(sites), url_(url), credentials_(credentials) {}

  // Without framing, and without what held only for that one reply.
  std::string head(const http::Response& reply, bool is_part);
  // In a document that `gives_tokens`, any member of the JSON whose name says so is one.
  std::string document(Bytes text, bool gives_tokens);

  std::vector<Issued> issued;
  bool has_blanked = false;

 private:
  std::string value_of(const http::Field& field);
  std::string without_tokens(Bytes text, bool gives_tokens);
  std::string without_links(Bytes text);
  std::string without_echoes(std::string text);
  // Unset if it may stay. With `doubts_all`, a query may not unless it is known to be public.
  std::optional<std::string> blanked_link(Bytes reference, bool doubts_all);
  std::string blanked_token(Bytes token);

  const sites::Sites& sites_;
  const http::Url& url_;
  const std::vector<Credential>& credentials_;
};

}  // namespace proxy::pins
