#include "proxy/cluster/greeting.hpp"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <boost/algorithm/hex.hpp>
#include <boost/endian/conversion.hpp>

namespace proxy::cluster {
namespace {

constexpr Bytes kProtocol = "sdproxy-member/1";
using Digest = std::array<unsigned char, 32>;

std::string in_hex(const Digest& digest) {
  std::string text;
  boost::algorithm::hex_lower(digest, std::back_inserter(text));
  return text;
}

std::string new_nonce() {
  Digest random{};
  if (RAND_bytes(random.data(), random.size()) != 1) std::abort();
  return in_hex(random);
}

// What each proof covers. No field's value can hold a line end.
struct Transcript {
  Bytes member;
  Bytes caller_nonce;
  Bytes member_nonce;

  [[nodiscard]] Digest sign(Bytes secret, Bytes purpose) const {
    const std::string text =
        http::join(kProtocol, "\n", purpose, "\n", member, "\n", caller_nonce, "\n", member_nonce);
    Digest digest{};
    if (HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
             reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(),
             nullptr) == nullptr)
      std::abort();
    return digest;
  }
  [[nodiscard]] std::string proof(Bytes secret, Bytes purpose) const { return in_hex(sign(secret, purpose)); }
  [[nodiscard]] Session session(const std::string& secret) const {
    return {secret, proof(secret, "confirm"), boost::endian::load_little_u64(sign(secret, "seed").data())};
  }
};

bool is_same_proof(Bytes given, Bytes right) {
  return given.size() == right.size() && CRYPTO_memcmp(given.data(), right.data(), right.size()) == 0;
}

// The secret for which the head holds a proof; null if there is none.
const std::string* proven_secret(std::span<const std::string> secrets, const Transcript& transcript,
                                 Bytes purpose, const http::Head& head) {
  const std::string proofs = head.combined("sdproxy-proof").value_or("");
  for (const std::string& secret : secrets) {
    const std::string right = transcript.proof(secret, purpose);
    for (Bytes list = proofs; !list.empty();) {
      if (is_same_proof(http::take_member(list), right)) return &secret;
    }
  }
  return nullptr;
}

std::string upgrade_fields(Bytes nonce) {
  return http::join("Connection: upgrade\r\nUpgrade: ", kProtocol, "\r\nSdproxy-Nonce: ", nonce, "\r\n");
}

}  // namespace

bool Session::is_confirmed_by(Bytes note) const { return is_same_proof(note, confirmation); }

Greeting::Greeting(std::span<const std::string> secrets, const Address& member)
    : secrets_(secrets), member_(member.text()), nonce_(new_nonce()) {}

std::string Greeting::request() const {
  std::string text =
      http::join("GET ", kGreetingPath, " HTTP/1.1\r\nHost: ", member_, "\r\n", upgrade_fields(nonce_));
  for (const std::string& secret : secrets_)
    http::append(text, "Sdproxy-Proof: ", Transcript{member_, nonce_}.proof(secret, "greet"), "\r\n");
  return text + "\r\n";
}

Result<Session> Greeting::check(const http::Response& reply) const {
  if (reply.status == 403) return http::bad_reply("it has none of our secrets");
  if (reply.status == 421) return http::bad_reply("it does not know that address as its own");
  if (reply.status != 101)
    return http::bad_reply(
        http::join("it answered ", reply.status, ", so it has no [cluster] or is of another release"));
  const std::string nonce = reply.combined("sdproxy-nonce").value_or("");
  const Transcript transcript{member_, nonce_, nonce};
  const std::string* secret = proven_secret(secrets_, transcript, "welcome", reply);
  if (secret == nullptr) return http::bad_reply("it did not prove the secret");
  return transcript.session(*secret);
}

Result<Welcome> answer_greeting(std::span<const std::string> secrets, const http::Request& request) {
  const auto called = Address::parse(request.get(http::Name::Host));
  if (!request.is_get() || request.framing.has_body() ||
      !request.has_member(http::Name::Upgrade, kProtocol) || !called)
    return http::bad_request(http::join("this path is for members of the cluster that speak ", kProtocol));
  const std::string caller_nonce = request.combined("sdproxy-nonce").value_or("");
  Transcript transcript{request.get(http::Name::Host), caller_nonce};
  const std::string* secret = proven_secret(secrets, transcript, "greet", request);
  if (secret == nullptr) return http::denied("the request does not prove the cluster's secret");
  const std::string nonce = new_nonce();
  transcript.member_nonce = nonce;
  return Welcome{transcript.session(*secret),
                 http::join("HTTP/1.1 101 Switching Protocols\r\n", upgrade_fields(nonce),
                            "Sdproxy-Proof: ", transcript.proof(*secret, "welcome"), "\r\n"),
                 *called};
}

}  // namespace proxy::cluster
