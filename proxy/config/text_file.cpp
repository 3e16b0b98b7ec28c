#include "proxy/config/text_file.hpp"

#include <cstring>
#include <fstream>

#include "proxy/http/text.hpp"

namespace proxy::config {
namespace {
constexpr std::size_t kFileBytesMax = std::size_t{256} << 20;
}

std::string read_text_file(const std::filesystem::path& path) {
  const auto fail = [&path](Bytes cause) { return ConfigError(http::join(path.string(), ": ", cause)); };
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 65536> block{}; file;) {
    text.append(block.data(), file.read(block.data(), block.size()).gcount());
    if (text.size() > kFileBytesMax) throw fail("the file is larger than 256 MiB");
  }
  if (!file.eof() || file.bad()) throw fail(std::strerror(errno));
  if (text.find('\0') != std::string::npos) throw fail("the file is UTF-16 or binary; save it as UTF-8");
  constexpr Bytes kByteOrderMark = "\xEF\xBB\xBF";
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

}  // namespace proxy::config
