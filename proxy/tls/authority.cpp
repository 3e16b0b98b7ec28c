#include "proxy/tls/authority.hpp"

#include <map>
#include <mutex>

#include "proxy/http/text.hpp"
#include "proxy/tls/ca_folder.hpp"
#include "proxy/tls/certificate.hpp"

namespace proxy::tls {
namespace {

constexpr Bytes kSpokenProtocols = "\x08http/1.1\x08http/1.0";

// Empty if the client has not sent it, or only its start.
Bytes hello_extension(SSL* ssl, unsigned kind, std::size_t skipped) {
  const unsigned char* data = nullptr;
  std::size_t size = 0;
  if (SSL_client_hello_get0_ext(ssl, kind, &data, &size) != 1 || size <= skipped) return {};
  return Bytes(reinterpret_cast<const char*>(data), size).substr(skipped);
}

int on_client_hello(SSL* ssl, int* alert, void* /*argument*/) {
  constexpr std::size_t kBytesBeforeName = 5;  // The list's length, the name's kind and its length.
  Session& session = Session::of(ssl);
  Bytes name = hello_extension(ssl, TLSEXT_TYPE_server_name, kBytesBeforeName);
  if (name.ends_with('.')) name.remove_suffix(1);
  if (!name.empty() && !http::equals_ignoring_case(name, session.host)) {
    session.problem = "it asked for the name " + http::excerpt(name);
    *alert = SSL_AD_UNRECOGNIZED_NAME;
    return SSL_CLIENT_HELLO_ERROR;
  }
  const Bytes offered = hello_extension(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation, 2);
  return offered.empty() || offered.find("\x08http/1.") != Bytes::npos ? SSL_CLIENT_HELLO_SUCCESS
                                                                       : SSL_CLIENT_HELLO_RETRY;
}

int choose_protocol(SSL* /*ssl*/, const unsigned char** chosen, unsigned char* size,
                    const unsigned char* offered, unsigned offered_size, void* /*argument*/) {
  const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), size,
                                           reinterpret_cast<const unsigned char*>(kSpokenProtocols.data()),
                                           kSpokenProtocols.size(), offered, offered_size);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

}  // namespace

class Authority : Pinned {
 public:
  explicit Authority(const CaFolder& folder)
      : certificate_(std::move(read_certificates(folder.intermediate()).front())),
        key_(read_key(folder.intermediate_key())),
        permitted(permitted_names(certificate_.get())),
        expiry(expiry_of(certificate_.get())) {
    require(X509_check_private_key(certificate_.get(), key_.get()) == 1,
            folder.intermediate_key().string() + " is not the key of intermediate.pem");
    SSL_CTX_set_options(context_.get(), SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_cipher_list(context_.get(), "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20");
    SSL_CTX_set_session_cache_mode(context_.get(), SSL_SESS_CACHE_OFF);  // Tickets need no memory of ours.
    SSL_CTX_set_num_tickets(context_.get(), 1);
    SSL_CTX_set_client_hello_cb(context_.get(), on_client_hello, nullptr);
    SSL_CTX_set_alpn_select_cb(context_.get(), choose_protocol, nullptr);
  }

  SSL* open(const Session& session) {
    Owned<SSL, SSL_free> ssl(SSL_new(context_.get()));
    require(ssl && SSL_use_certificate(ssl.get(), certificate_for(session.host).get()) == 1 &&
                SSL_use_PrivateKey(ssl.get(), server_key_.get()) == 1 &&
                SSL_add1_chain_cert(ssl.get(), certificate_.get()) == 1,
            "cannot set up TLS");
    SSL_set_accept_state(ssl.get());
    return ssl.release();
  }

 private:
  static constexpr std::size_t kIssuedMax = 1024;
  static constexpr int kServerDays = 7;

  Certificate certificate_for(const std::string& host) {
    const std::scoped_lock lock(mutex_);
    if (issued_.size() > kIssuedMax) issued_.clear();
    Certificate& issued = issued_[host];
    if (!issued || expiry_of(issued.get()) < std::time(nullptr) + (kServerDays * kDaySeconds / 2))
      issued = issue_for_host(server_key_.get(), {certificate_.get(), key_.get()}, host, kServerDays);
    X509_up_ref(issued.get());
    return Certificate(issued.get());
  }

  Certificate certificate_;
  Key key_;
  Key server_key_ = new_key();  // For all hosts, and never written down.
  SslContext context_ = new_context(TLS_server_method());
  std::mutex mutex_;
  std::map<std::string, Certificate> issued_;

 public:
  const std::vector<std::string> permitted;
  const std::time_t expiry;
};

AuthorityPtr load_authority(const std::filesystem::path& folder) {
  const CaFolder files{folder};
  if (!std::filesystem::exists(files.intermediate()))
    throw std::runtime_error(folder.string() + " holds no CA; `sdproxy ca init` makes one");
  return std::make_shared<Authority>(files);
}

bool covers(const Authority& authority, Bytes host) { return is_permitted(authority.permitted, host); }
std::time_t expiry_of(const Authority& authority) { return authority.expiry; }

SessionPtr session_to_client(const AuthorityPtr& authority, Bytes host, std::uint16_t port) {
  return std::make_shared<Session>(std::string(host), port,
                                   [authority](const Session& session) { return authority->open(session); });
}

}  // namespace proxy::tls
