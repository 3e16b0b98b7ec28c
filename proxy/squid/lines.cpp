#include "proxy/squid/lines.hpp"

#include <glob.h>

#include "proxy/config/text_file.hpp"
#include "proxy/http/text.hpp"

namespace proxy::squid {
namespace {

namespace fs = std::filesystem;

constexpr int kIncludeDepthMax = 16;  // Squid's own limit.
constexpr std::size_t kIncludesMax = 4096;

// With the blank ones, so that they can be numbered.
std::vector<std::string> lines_of(const fs::path& file) {
  const std::string content = config::read_text_file(file);
  std::vector<std::string> lines;
  for (Bytes rest = content; !rest.empty();) {
    lines.emplace_back(http::trim(http::take_until(rest, '\n'), " \t\r"));
    if (lines.back().find('\r') != std::string::npos)
      throw ConfigError(
          http::join(file.string(), ":", lines.size(),
                     ": Squid does not end a line at a lone CR; save the file with LF or CRLF"));
  }
  return lines;
}

std::vector<fs::path> files_named(const Line& include, Bytes pattern) {
  const fs::path path = include.folder / pattern;
  glob_t found{};
  // A name without wildcards must exist, and reading it says so.
  const bool has_wildcard = pattern.find_first_of("*?[") != Bytes::npos;
  const int status = has_wildcard ? glob(path.c_str(), GLOB_ERR, nullptr, &found) : GLOB_NOMATCH;
  std::vector<fs::path> files(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (status != 0 && status != GLOB_NOMATCH) include.reject("cannot list " + http::excerpt(pattern));
  return has_wildcard ? files : std::vector{path};
}

class Reader {
 public:
  void read(const fs::path& file, int depth) {
    const std::vector<std::string> written = lines_of(file);
    std::string joined;
    std::size_t first = 0;
    for (std::size_t index = 0; index < written.size(); ++index) {
      if (written[index].empty() || written[index].starts_with('#')) continue;
      if (joined.empty()) first = index + 1;
      joined += written[index];
      if (joined.ends_with('\\')) {
        joined.pop_back();
        continue;
      }
      take(
          {http::join(file.string(), ":", first), file.parent_path(), split_words(std::exchange(joined, {}))},
          depth);
    }
    if (!joined.empty())
      throw ConfigError(http::join(file.string(), ":", first, ": the last line ends with a backslash"));
  }

  std::vector<Line> lines;

 private:
  void take(Line line, int depth) {
    if (line.words.empty()) return;
    // Squid would skip it, and its author meant otherwise.
    if (line.name() != http::lowered(line.name())) line.reject("Squid knows directives only in lower case");
    if (line.name() != "include") return lines.push_back(std::move(line));
    for (std::size_t index = 1; index < line.words.size(); ++index) {
      for (const fs::path& file : files_named(line, line.words[index])) {
        if (depth == kIncludeDepthMax || ++includes_ > kIncludesMax)
          line.reject("includes are nested more than 16 deep, or name more than 4096 files");
        read(file, depth + 1);
      }
    }
  }

  std::size_t includes_ = 0;
};

}  // namespace

std::string Line::text() const {
  constexpr std::size_t kShownBytesMax = 160;
  std::string shown;
  for (const std::string& one : words) {
    const bool is_secret = one.starts_with("login=") && one.find(':') != std::string::npos;
    http::append_printable(shown.append(shown.empty() ? "" : " "), is_secret ? "login=..." : one, true);
    if (name() == "cachemgr_passwd" || name() == "ftp_user") break;
  }
  return shown.size() > kShownBytesMax ? shown.substr(0, kShownBytesMax) + "..." : shown;
}

void Line::reject(Bytes cause) const { throw ConfigError(http::join(place, ": ", text(), ": ", cause)); }

std::vector<std::string> split_words(Bytes text) {
  std::vector<std::string> words;
  for (text = http::trim(text); !text.empty() && !text.starts_with('#');) {
    words.emplace_back(text.substr(0, text.find_first_of(" \t")));
    text = http::trim(text.substr(words.back().size()));
  }
  return words;
}

std::vector<Line> read_conf(const fs::path& file) {
  Reader reader;
  reader.read(file, 0);
  if (reader.lines.empty()) throw ConfigError(file.string() + ": the file holds no directive");
  return std::move(reader.lines);
}

std::vector<std::string> read_list(const Line& acl, const fs::path& file) {
  try {
    std::vector<std::string> lines = lines_of(file);
    std::erase_if(lines, [](Bytes line) { return line.empty() || line.starts_with('#'); });
    return lines;
  } catch (const ConfigError& error) {
    acl.reject(error.what());
  }
}

}  // namespace proxy::squid
