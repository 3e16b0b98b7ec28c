#include "proxy/store/hasher.hpp"

#include <openssl/evp.h>

#include <boost/algorithm/hex.hpp>

#include "proxy/store/cursor.hpp"

namespace proxy::store {
namespace {

class Sha256 {
 public:
  Sha256() { good_ = context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1; }

  // May wait for the disk.
  void add(const Cursor::View& view, std::uint64_t position) {
    if (view.piece) return add({view.piece->data() + (position - view.piece_first), view.end - position});
    std::array<char, 65536> buffer;
    while (good_ && position < view.end) {
      const std::size_t count =
          view.file->read(position, Buffer(buffer).first(std::min(buffer.size(), view.end - position)));
      good_ = count > 0;
      add({buffer.data(), count});
      position += count;
    }
  }

  std::optional<std::string> finish() {
    std::string digest(32, '\0');
    good_ = good_ &&
            EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr) == 1;
    return good_ ? std::optional(boost::algorithm::hex_lower(digest)) : std::nullopt;
  }

 private:
  void add(Bytes bytes) {
    good_ = good_ && EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1;
  }

  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  bool good_;
};

}  // namespace

Task<std::optional<std::string>> Hasher::sha256_of(Job& job, Body& body) {
  using View = Cursor::View;
  Cursor cursor(body);
  if (!cursor) co_return std::nullopt;
  const auto sum = std::make_shared<Sha256>();
  Waiter waiter(job, body.progress);
  for (std::uint64_t position = 0;;) {
    View view;
    while (!waiter.holds([&] { return (view = cursor.look(position, kNoEnd)).kind != View::Awaited; }))
      co_await job.wait(kNever);
    if (view.kind == View::End) co_return sum->finish();
    if (view.kind != View::Ready) co_return std::nullopt;
    Task<bool> adding = thread_.run(job, kNever, [sum, view, position] { sum->add(view, position); });
    co_await adding;
    position = view.end;
  }
}

}  // namespace proxy::store
