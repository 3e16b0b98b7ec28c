#include "proxy/store/hasher.hpp"

#include "proxy/http/digest.hpp"
#include "proxy/store/cursor.hpp"

namespace proxy::store {
namespace {

class BodyHash {
 public:
  // May wait for the disk.
  void add(const Cursor::View& view, std::uint64_t position) {
    if (view.piece)
      return hash_.add({view.piece->data() + (position - view.piece_first), view.end - position});
    std::array<char, 65536> buffer;
    while (good_ && position < view.end) {
      const std::size_t count =
          view.file->read(position, Buffer(buffer).first(std::min(buffer.size(), view.end - position)));
      good_ = count > 0;
      hash_.add({buffer.data(), count});
      position += count;
    }
  }

  std::optional<std::string> finish() {
    return good_ ? std::optional(http::to_hex(hash_.finish())) : std::nullopt;
  }

 private:
  http::Sha256 hash_;
  bool good_ = true;
};

}  // namespace

Task<std::optional<std::string>> Hasher::sha256_of(Job& job, Body& body) {
  using View = Cursor::View;
  Cursor cursor(body);
  if (!cursor) co_return std::nullopt;
  const auto sum = std::make_shared<BodyHash>();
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
