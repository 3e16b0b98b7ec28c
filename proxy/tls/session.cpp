#include "proxy/tls/session.hpp"

#include <openssl/err.h>

#include "proxy/io/channel.hpp"
#include "proxy/tls/openssl.hpp"

namespace proxy::tls {
namespace {

Session& session_of(BIO* bio) { return *static_cast<Session*>(BIO_get_data(bio)); }

int read_input(BIO* bio, char* into, std::size_t size, std::size_t* count) {
  Session& session = session_of(bio);
  *count = session.input.copy(into, size, session.input_used);
  session.input_used += *count;
  if (*count == 0 && session.source != nullptr) *count = session.source->read({into, size});
  BIO_clear_retry_flags(bio);
  if (*count == 0) BIO_set_retry_read(bio);
  return *count > 0 ? 1 : 0;
}

int write_output(BIO* bio, const char* bytes, std::size_t size, std::size_t* count) {
  session_of(bio).output.append(bytes, size);
  *count = size;
  return 1;
}

const BIO_METHOD* session_method() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "sdproxy");
    BIO_meth_set_read_ex(made, read_input);
    BIO_meth_set_write_ex(made, write_output);
    BIO_meth_set_ctrl(made,
                      [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

}  // namespace

Session::~Session() {
  // Otherwise OpenSSL takes the session for a broken one, and will not resume it.
  if (state == Handshake::Done) SSL_set_shutdown(ssl_, SSL_SENT_SHUTDOWN);
  SSL_free(ssl_);
}

Session& Session::of(const ssl_st* ssl) { return session_of(SSL_get_rbio(ssl)); }

void Session::step() {
  ERR_clear_error();
  if (ssl_ == nullptr) {
    try {
      ssl_ = opener_(*this);
    } catch (const std::runtime_error& error) {
      state = Handshake::Failed;
      problem = error.what();
      return;
    }
    BIO* bio = BIO_new(session_method());
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl_, bio, bio);
  }
  switch (SSL_get_error(ssl_, SSL_do_handshake(ssl_))) {
    case SSL_ERROR_NONE:
      state = Handshake::Done;
      resumed = SSL_session_reused(ssl_) == 1;
      return;
    case SSL_ERROR_WANT_READ:
      return;
    case SSL_ERROR_WANT_CLIENT_HELLO_CB:
      state = Handshake::Declined;
      return;
    default:
      const long verdict = SSL_get_verify_result(ssl_);
      state = verdict == X509_V_OK ? Handshake::Failed : Handshake::BadCertificate;
      if (problem.empty())
        problem = verdict == X509_V_OK ? take_error() : X509_verify_cert_error_string(verdict);
  }
}

}  // namespace proxy::tls
