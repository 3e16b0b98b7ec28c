#include "proxy/cluster/member_tls.hpp"

#include <openssl/err.h>
#include <openssl/hmac.h>

#include <boost/algorithm/hex.hpp>

#include "proxy/http/text.hpp"
#include "proxy/tls/openssl.hpp"

namespace proxy::cluster {
namespace {

constexpr Bytes kProtocol = "sdproxy-member/2";
constexpr Bytes kClearFrames = "\005clear";  // As ALPN lists it.

const unsigned char* as_unsigned(Bytes bytes) { return reinterpret_cast<const unsigned char*>(bytes.data()); }

// All that comes of a secret is for one address, so a call cannot be relayed to another member.
std::string derive(Bytes secret, Bytes purpose, Bytes address) {
  const std::string text = http::join(kProtocol, " ", purpose, " ", address);
  std::array<unsigned char, 32> digest{};
  if (HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()), as_unsigned(text), text.size(),
           digest.data(), nullptr) == nullptr)
    std::abort();
  return {digest.begin(), digest.end()};
}

std::string tag_of(Bytes secret, Bytes address) {
  return boost::algorithm::hex_lower(derive(secret, "tag", address).substr(0, 8));
}

// Null if OpenSSL fails, and then the handshake does.
SSL_SESSION* shared_key(SSL* ssl, Bytes key) {
  constexpr Bytes kAes128GcmSha256 = "\x13\x01";
  tls::Owned<SSL_SESSION, SSL_SESSION_free> made(SSL_SESSION_new());
  const bool is_set =
      made && SSL_SESSION_set1_master_key(made.get(), as_unsigned(key), key.size()) == 1 &&
      SSL_SESSION_set_cipher(made.get(), SSL_CIPHER_find(ssl, as_unsigned(kAes128GcmSha256))) == 1 &&
      SSL_SESSION_set_protocol_version(made.get(), TLS1_3_VERSION) == 1;
  return is_set ? made.release() : nullptr;
}

tls::SslContext member_context(const SSL_METHOD* method) {
  tls::SslContext context = tls::new_context(method);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_3_VERSION);
  SSL_CTX_set_ciphersuites(context.get(), "TLS_AES_128_GCM_SHA256");
  // A host's own first choice may cost 25 times as much, and a crowd's download begins with thousands of
  // handshakes.
  SSL_CTX_set1_groups_list(context.get(), "P-256");
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context.get(), 0);
  SSL_CTX_clear_options(context.get(), SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
  return context;
}

SSL* open_with(const tls::SslContext& context, void* own_state) {
  SSL* ssl = SSL_new(context.get());
  tls::require(ssl != nullptr, "cannot set up TLS");
  SSL_set_app_data(ssl, own_state);
  return ssl;
}

struct Offer {
  std::string identity;
  std::string key;
};

int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity, std::size_t* size,
              SSL_SESSION** key) {
  const Offer& offer = *static_cast<Offer*>(SSL_get_app_data(ssl));
  *identity = as_unsigned(offer.identity);
  *size = offer.identity.size();
  *key = shared_key(ssl, offer.key);
  return *key != nullptr ? 1 : 0;
}

void explain_alert(const SSL* ssl, int event, int alert) {
  if (event != SSL_CB_READ_ALERT) return;
  std::string& problem = tls::Session::of(ssl).problem;
  if ((alert & 0xff) == SSL_AD_UNKNOWN_PSK_IDENTITY) problem = kSecretUnknown;
  if ((alert & 0xff) == SSL_AD_UNRECOGNIZED_NAME) problem = "it does not know that address as its own";
}

struct Answering {
  std::shared_ptr<Callee> callee;
  int refusal = SSL_AD_HANDSHAKE_FAILURE;  // 0 once there is a key.
};

// OpenSSL goes on to check that the caller has the key.
int find_key(SSL* ssl, const unsigned char* identity, std::size_t size, SSL_SESSION** key) {
  Answering& answering = *static_cast<Answering*>(SSL_get_app_data(ssl));
  Callee& callee = *answering.callee;
  *key = nullptr;
  Bytes words(reinterpret_cast<const char*>(identity), size);
  if (http::take_until(words, ' ') != kProtocol) return 1;
  const Bytes called = http::take_until(words, ' ');
  const Bytes offered = http::take_until(words, ' ');
  const auto address = Address::parse(called);
  answering.refusal = SSL_AD_UNRECOGNIZED_NAME;
  if (!address || !callee.is_own_address(*address)) return 1;
  answering.refusal = SSL_AD_UNKNOWN_PSK_IDENTITY;
  for (const std::string& secret : callee.secrets) {
    const std::string tag = tag_of(secret, called);
    callee.caller_retries |= words.find(tag) != Bytes::npos;
    if (tag != offered) continue;
    callee.secret = secret;
    callee.caller_retries = false;
    answering.refusal = 0;
    *key = shared_key(ssl, derive(secret, "key", called));
    break;
  }
  return 1;
}

// It runs after find_key(), and is the one callback there that can choose the alert.
int refuse_without_key(SSL* ssl, int* alert, void* /*argument*/) {
  const int refusal = static_cast<Answering*>(SSL_get_app_data(ssl))->refusal;
  if (refusal == 0) return SSL_TLSEXT_ERR_NOACK;
  *alert = refusal;
  return SSL_TLSEXT_ERR_ALERT_FATAL;
}

int choose_frames(SSL* ssl, const unsigned char** chosen, unsigned char* size, const unsigned char* offered,
                  unsigned offered_size, void* /*argument*/) {
  if (!static_cast<Answering*>(SSL_get_app_data(ssl))->callee->trusts_fabric ||
      Bytes(reinterpret_cast<const char*>(offered), offered_size) != kClearFrames)
    return SSL_TLSEXT_ERR_NOACK;
  *chosen = offered + 1;
  *size = *offered;
  return SSL_TLSEXT_ERR_OK;
}

const tls::SslContext& calling_context() {
  static const tls::SslContext context = [] {
    tls::SslContext made = member_context(TLS_client_method());
    // With no root to trust, so that no certificate can stand in for the key.
    SSL_CTX_set_verify(made.get(), SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_psk_use_session_callback(made.get(), offer_key);
    SSL_CTX_set_info_callback(made.get(), explain_alert);
    return made;
  }();
  return context;
}

const tls::SslContext& answering_context() {
  static const tls::SslContext context = [] {
    tls::SslContext made = member_context(TLS_server_method());
    SSL_CTX_set_psk_find_session_callback(made.get(), find_key);
    SSL_CTX_set_tlsext_servername_callback(made.get(), refuse_without_key);
    SSL_CTX_set_alpn_select_cb(made.get(), choose_frames, nullptr);
    return made;
  }();
  return context;
}

}  // namespace

tls::SessionPtr session_to_member(std::span<const std::string> secrets, std::size_t tried,
                                  const Address& member, bool trusts_fabric) {
  const std::string address = member.text();
  const auto offer = std::make_shared<Offer>(
      Offer{http::join(kProtocol, " ", address), derive(secrets[tried], "key", address)});
  for (const std::string& secret : secrets.subspan(tried))
    http::append(offer->identity, " ", tag_of(secret, address));
  return std::make_shared<tls::Session>("", 0, [offer, trusts_fabric](tls::Session&) {
    SSL* ssl = open_with(calling_context(), offer.get());
    if (trusts_fabric) SSL_set_alpn_protos(ssl, as_unsigned(kClearFrames), kClearFrames.size());
    SSL_set_connect_state(ssl);
    return ssl;
  });
}

tls::SessionPtr session_from_member(std::shared_ptr<Callee> callee) {
  const auto answering = std::make_shared<Answering>(Answering{std::move(callee)});
  return std::make_shared<tls::Session>("", 0, [answering](tls::Session&) {
    SSL* ssl = open_with(answering_context(), answering.get());
    SSL_set_accept_state(ssl);
    return ssl;
  });
}

bool has_clear_frames(const tls::Session& session) {
  const unsigned char* chosen = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(session.ssl(), &chosen, &size);
  return size > 0;
}

std::string seal(tls::Session& session, Bytes secret) {
  std::size_t count = 0;
  if (SSL_write_ex(session.ssl(), secret.data(), secret.size(), &count) != 1) ERR_clear_error();
  return std::exchange(session.output, {});
}

std::optional<std::string> unseal(tls::Session& session, Bytes records) {
  session.input = records;
  session.input_used = 0;
  std::string secret(records.size(), '\0');
  std::size_t total = 0;
  for (std::size_t count = 0; session.input_used < records.size(); total += count) {
    if (SSL_read_ex(session.ssl(), secret.data() + total, secret.size() - total, &count) == 1) continue;
    ERR_clear_error();
    return std::nullopt;
  }
  secret.resize(total);
  return secret;
}

}  // namespace proxy::cluster
