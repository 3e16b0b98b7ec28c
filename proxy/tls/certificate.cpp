#include "proxy/tls/certificate.hpp"

#include <arpa/inet.h>

#include <boost/algorithm/hex.hpp>

#include "proxy/http/digest.hpp"
#include "proxy/http/text.hpp"

namespace proxy::tls {
namespace {

using Extensions = std::vector<std::pair<int, std::string>>;

bool is_address(Bytes host) { return Address::parse_ip(host, 0).has_value(); }

// A kind of name that is not mentioned is not constrained, so both always are.
std::string name_constraints(const std::vector<std::string>& domains) {
  std::string text = "critical";
  for (const std::string& name : domains)
    text += is_address(name) ? ",permitted;IP:" + name + "/255.255.255.255" : ",permitted;DNS:" + name;
  if (std::ranges::all_of(domains, is_address)) text += ",permitted;DNS:invalid";
  if (std::ranges::none_of(domains, is_address)) text += ",excluded;IP:0.0.0.0/0.0.0.0";
  return text + ",excluded;IP:::/::";
}

// The same for each renewal, and different for each CA.
std::string fingerprint(const X509* certificate) {
  const ASN1_BIT_STRING* bits = X509_get0_pubkey_bitstr(certificate);
  const std::string digest =
      http::sha256({reinterpret_cast<const char*>(bits->data), static_cast<std::size_t>(bits->length)});
  return boost::algorithm::hex_lower(digest.substr(0, 4));
}

Certificate issue(EVP_PKEY* key, const Issuer& issuer, Bytes role, int days, const Extensions& extensions) {
  constexpr Bytes kTask = "cannot make a certificate";
  constexpr int kSerialBits = 127;
  Certificate made(X509_new());
  const Owned<BIGNUM, BN_free> serial(BN_new());
  require(made && serial && X509_set_version(made.get(), X509_VERSION_3) == 1 &&
              X509_set_pubkey(made.get(), key) == 1 &&
              BN_rand(serial.get(), kSerialBits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
              BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made.get())) != nullptr,
          kTask);
  // From yesterday, for clients whose clocks are behind.
  X509_time_adj_ex(X509_getm_notBefore(made.get()), -1, 0, nullptr);
  X509_time_adj_ex(X509_getm_notAfter(made.get()), days, 0, nullptr);
  const std::string name = http::join("sdproxy ", role, " ", fingerprint(made.get()));
  X509_NAME_add_entry_by_NID(X509_get_subject_name(made.get()), NID_commonName, MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
  X509* parent = issuer.certificate != nullptr ? issuer.certificate : made.get();
  X509_set_issuer_name(made.get(), X509_get_subject_name(parent));

  X509V3_CTX context;
  X509V3_set_ctx(&context, parent, made.get(), nullptr, nullptr, 0);
  Extensions all{{NID_subject_key_identifier, "hash"}, {NID_ext_key_usage, "serverAuth"}};
  if (issuer.certificate != nullptr) all.emplace_back(NID_authority_key_identifier, "keyid:always");
  all.insert(all.end(), extensions.begin(), extensions.end());
  for (const auto& [kind, value] : all) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    require(extension && X509_add_ext(made.get(), extension.get(), -1) == 1, kTask);
  }
  require(X509_sign(made.get(), issuer.key, EVP_sha256()) > 0, kTask);
  return made;
}

}  // namespace

Key new_key() {
  Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  require(key != nullptr, "cannot make a key");
  return key;
}

// Java ignores a root's constraints, so the intermediate has them too.
Certificate issue_ca(EVP_PKEY* key, const Issuer& issuer, const std::vector<std::string>& domains, int days) {
  const bool is_root = issuer.certificate == nullptr;
  return issue(
      key, issuer, is_root ? "root" : "intermediate", days,
      {{NID_basic_constraints, is_root ? "critical,CA:TRUE,pathlen:1" : "critical,CA:TRUE,pathlen:0"},
       {NID_key_usage, "critical,keyCertSign,cRLSign"},
       {NID_name_constraints, name_constraints(domains)}});
}

Certificate issue_for_host(EVP_PKEY* key, const Issuer& issuer, const std::string& host, int days) {
  return issue(key, issuer, "server", days,
               {{NID_basic_constraints, "critical,CA:FALSE"},
                {NID_key_usage, "critical,digitalSignature"},
                {NID_subject_alt_name, (is_address(host) ? "IP:" : "DNS:") + host}});
}

std::vector<std::string> permitted_names(const X509* ca) {
  const Owned<NAME_CONSTRAINTS, NAME_CONSTRAINTS_free> constraints(
      static_cast<NAME_CONSTRAINTS*>(X509_get_ext_d2i(ca, NID_name_constraints, nullptr, nullptr)));
  std::vector<std::string> names;
  for (int index = 0; constraints && index < sk_GENERAL_SUBTREE_num(constraints->permittedSubtrees);
       ++index) {
    int kind = 0;
    const auto* value = static_cast<const ASN1_STRING*>(GENERAL_NAME_get0_value(
        sk_GENERAL_SUBTREE_value(constraints->permittedSubtrees, index)->base, &kind));
    std::array<char, INET_ADDRSTRLEN> text{};
    if (kind == GEN_DNS) names.emplace_back(reinterpret_cast<const char*>(value->data), value->length);
    if (kind == GEN_IPADD && value->length == 2 * sizeof(in_addr))
      names.emplace_back(inet_ntop(AF_INET, value->data, text.data(), text.size()));
  }
  return names;
}

bool is_permitted(const std::vector<std::string>& permitted, Bytes host) {
  for (; !host.empty(); http::take_until(host, '.')) {
    if (std::ranges::find(permitted, host) != permitted.end()) return true;
  }
  return false;
}

std::time_t expiry_of(const X509* certificate) {
  std::tm fields{};
  return ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &fields) == 1 ? timegm(&fields) : 0;
}

}  // namespace proxy::tls
