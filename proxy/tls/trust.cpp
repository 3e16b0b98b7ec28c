#include "proxy/tls/trust.hpp"

#include <map>
#include <mutex>

#include "proxy/http/text.hpp"
#include "proxy/tls/system_roots.hpp"

namespace proxy::tls {

class Trust : Pinned {
 public:
  explicit Trust(std::vector<Certificate> roots) : more_roots_(std::move(roots)) {}

  SSL* open(const Session& session) {
    // Reading the system's roots takes tens of milliseconds and a megabyte, which plain HTTP does not need.
    std::call_once(loaded_, [this] { load(); });
    Owned<SSL, SSL_free> ssl(SSL_new(context_.get()));
    require(ssl && SSL_set1_host(ssl.get(), session.host.c_str()) == 1, "cannot set up TLS");
    SSL_set_hostflags(ssl.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (!Address::parse_ip(session.host, 0)) SSL_set_tlsext_host_name(ssl.get(), session.host.c_str());
    SSL_set_connect_state(ssl.get());
    const std::scoped_lock lock(mutex_);
    if (const auto found = tickets_.find({session.host, session.port}); found != tickets_.end())
      SSL_set_session(ssl.get(), Ticket(SSL_SESSION_dup(found->second.get())).get());
    return ssl.release();
  }

 private:
  using Ticket = Owned<SSL_SESSION, SSL_SESSION_free>;
  static constexpr std::size_t kTicketsMax = 1024;

  void load() {
    context_ = new_context(TLS_client_method());
    SSL_CTX* context = context_.get();
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    trust_system_roots(*context);
    X509_STORE* store = SSL_CTX_get_cert_store(context);
    // So that the file may hold an intermediate, or a server's own certificate.
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    for (const Certificate& root : more_roots_) X509_STORE_add_cert(store, root.get());
    constexpr Bytes kProtocols = "\x08http/1.1";
    SSL_CTX_set_alpn_protos(context, reinterpret_cast<const unsigned char*>(kProtocols.data()),
                            kProtocols.size());
    SSL_CTX_set_app_data(context, this);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL_STORE);
    SSL_CTX_sess_set_new_cb(context, [](SSL* ssl, SSL_SESSION* ticket) {
      static_cast<Trust*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl)))->keep(Session::of(ssl), ticket);
      return 0;
    });
  }

  // As a copy, since OpenSSL goes on changing the one that a connection has.
  void keep(const Session& session, const SSL_SESSION* ticket) {
    Ticket copy(SSL_SESSION_dup(ticket));
    const std::scoped_lock lock(mutex_);
    if (tickets_.size() == kTicketsMax) tickets_.clear();
    tickets_[{session.host, session.port}] = std::move(copy);
  }

  std::vector<Certificate> more_roots_;
  std::once_flag loaded_;
  SslContext context_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::uint16_t>, Ticket> tickets_;
};

TrustPtr load_trust(const std::filesystem::path& trust_file) {
  return std::make_shared<Trust>(trust_file.empty() ? std::vector<Certificate>{}
                                                    : read_certificates(trust_file));
}

SessionPtr session_to_origin(const TrustPtr& trust, Bytes host, std::uint16_t port) {
  return std::make_shared<Session>(std::string(host), port,
                                   [trust](const Session& session) { return trust->open(session); });
}

}  // namespace proxy::tls
