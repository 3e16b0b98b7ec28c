#include "proxy/cli/conversation.hpp"

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include "proxy/http/text.hpp"

namespace proxy::cli {

Json command(const Config& config, const Json& request, const std::function<void(const Json&)>& on_line) {
  auto socket = control::LineSocket::connect(config);
  tell(socket, request);
  return last_word(socket, on_line);
}

void tell(control::LineSocket& socket, const Json& message, int attached) {
  try {
    socket.send(message, attached);
  } catch (const std::system_error&) {
    for (;;) next_line(socket);
  }
}

Json next_line(control::LineSocket& socket) {
  std::optional<Json> line = socket.receive();
  if (!line) throw std::runtime_error("the proxy stopped before it had finished");
  if (line->contains("error")) throw std::runtime_error(line->at("error").get<std::string>());
  return std::move(*line);
}

Json last_word(control::LineSocket& socket, const std::function<void(const Json&)>& on_line) {
  for (;;) {
    const Json line = next_line(socket);
    if (line.contains("done")) return line.at("done");
    on_line(line);
  }
}

std::string name_of_user(std::uint32_t user) {
  const passwd* entry = getpwuid(user);
  return entry != nullptr ? printable(entry->pw_name) : std::to_string(user);
}

std::string in_units(std::uint64_t bytes) {
  constexpr std::array<Bytes, 6> kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  const std::size_t unit = std::min<std::size_t>((std::bit_width(bytes | 1) - 1) / 10, kUnits.size() - 1);
  return fmt::format("{:.{}f} {}",
                     static_cast<double>(bytes) / static_cast<double>(std::uint64_t{1} << (10 * unit)),
                     unit == 0 ? 0 : 1, kUnits.at(unit));
}

void show_progress(Bytes label, const Json& progress) {
  constexpr std::uint64_t kWidth = 30;
  if (isatty(STDERR_FILENO) == 0) return;
  const std::uint64_t bytes = progress.at("bytes");
  const std::uint64_t length = progress.at("length");
  const std::string bar(length == 0 ? 0 : std::min(kWidth, bytes * kWidth / length), '#');
  fmt::print(stderr, "\r\033[K{} [{:<{}}] {} of {}", label, bar, kWidth, in_units(bytes),
             length == 0 ? "?" : in_units(length));
}

void clear_progress() {
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\033[K");
}

std::string printable(Bytes text) {
  std::string out;
  http::append_printable(out, text, true);
  return out;
}

Json command_members(const Config& config, const Json& request, Json& members) {
  members = Json::array();
  Json word = command(config, request, [&members](const Json& line) {
    if (line.contains("member")) return members.push_back(line);
    if (isatty(STDERR_FILENO) != 0)
      fmt::print(stderr, "\r\033[K{} of {} members", line.at("ended").dump(), line.at("members").dump());
  });
  clear_progress();
  return word;
}

}  // namespace proxy::cli
