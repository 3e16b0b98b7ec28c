#include "proxy/access/passwords.hpp"

#include <apr_base64.h>
#include <apr_md5.h>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "proxy/http/text.hpp"

namespace proxy::access {
namespace {
constexpr int kWaitingMax = 256;
constexpr std::size_t kEncodedBytesMax = 1024;
}  // namespace

std::optional<Credentials> parse_basic(Bytes value) {
  if (value.size() > kEncodedBytesMax || !http::equals_ignoring_case(http::take_until(value, ' '), "basic"))
    return std::nullopt;
  const std::string encoded(http::trim(value));
  std::string decoded(apr_base64_decode_len(encoded.c_str()), '\0');
  decoded.resize(apr_base64_decode(decoded.data(), encoded.c_str()));
  const auto colon = decoded.find(':');
  if (colon == std::string::npos || std::ranges::any_of(decoded, http::is_control)) return std::nullopt;
  return Credentials{decoded.substr(0, colon), decoded.substr(colon + 1)};
}

std::string encode_basic(Bytes user_and_password) {
  const std::string plain(user_and_password);
  const auto size = static_cast<int>(plain.size());
  std::string encoded(apr_base64_encode_len(size), '\0');
  encoded.resize(apr_base64_encode(encoded.data(), plain.c_str(), size) - 1);
  return "Basic " + encoded;
}

PasswordChecker::PasswordChecker() : threads_(std::make_unique<boost::asio::thread_pool>(1)) {}
PasswordChecker::~PasswordChecker() = default;

bool PasswordChecker::check(std::string password, std::string hash, std::function<void(bool)> done) {
  if (waiting_ >= kWaitingMax) return false;
  ++waiting_;
  boost::asio::post(*threads_,
                    [this, password = std::move(password), hash = std::move(hash), done = std::move(done)] {
                      done(apr_password_validate(password.c_str(), hash.c_str()) == APR_SUCCESS);
                      --waiting_;
                    });
  return true;
}

void PasswordChecker::stop() {
  threads_->stop();
  threads_->join();
}

}  // namespace proxy::access
