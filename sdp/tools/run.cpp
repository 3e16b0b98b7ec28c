// sdp-run: starts a program under libsdp.so.
#include <elf.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace {

namespace fs = std::filesystem;

fs::path find_library() {
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* folder : {SDP_LIBRARY_FROM_PROGRAMS, "../lib"}) {
    if (const fs::path library = programs / folder / "libsdp.so"; fs::exists(library))
      return fs::canonical(library);
  }
  throw std::runtime_error(fmt::format("libsdp.so is not in {}",
                                       (programs / SDP_LIBRARY_FROM_PROGRAMS).lexically_normal().string()));
}

fs::path find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (access((fs::path(folder) / name).c_str(), X_OK) == 0) return fs::path(folder) / name;
  }
  return {};
}

template <class T>
T read_at(std::ifstream& file, std::uint64_t offset) {
  T value{};
  file.seekg(static_cast<std::streamoff>(offset)).read(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// Why a preload cannot reach the program; null if it can.
const char* obstacle(const fs::path& program) {
  struct stat status{};
  if (stat(program.c_str(), &status) != 0) return nullptr;
  if (((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
      ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid())) {
    return "is setuid or setgid, so the loader ignores LD_PRELOAD";
  }
  std::ifstream file(program, std::ios::binary);
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return nullptr;
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return "is a 32-bit program";
  const auto names =
      read_at<Elf64_Shdr>(file, header.e_shoff + (header.e_shstrndx * sizeof(Elf64_Shdr))).sh_offset;
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const auto section = read_at<Elf64_Shdr>(file, header.e_shoff + (index * sizeof(Elf64_Shdr)));
    const auto name = read_at<std::array<char, 13>>(file, names + section.sh_name);
    if (std::string_view(name.data(), name.size()) == ".go.buildinfo")
      return "is written in Go, which makes its own system calls";
    file.clear();
  }
  for (std::size_t index = 0; index < header.e_phnum; ++index) {
    if (read_at<Elf64_Phdr>(file, header.e_phoff + (index * sizeof(Elf64_Phdr))).p_type == PT_INTERP)
      return nullptr;
  }
  return "is statically linked";
}

int run(int argc, char** argv) {
  CLI::App app(
      "Runs PROGRAM [ARGUMENT...] under libsdp.so, so that its TCP connections use SDP where they can.",
      "sdp-run");
  app.prefix_command()->set_version_flag("--version", "sdp-run " SDPROXY_VERSION);
  std::string proxy;
  std::string transport;
  bool verbose = false;
  bool strict = false;
  app.add_option("--proxy", proxy, "Also set http_proxy and https_proxy")->type_name("URL");
  app.add_option("--transport", transport, "Use only this fabric")->check(CLI::IsMember({"verbs", "local"}));
  app.add_flag("--strict", strict, "Fail rather than fall back to TCP");
  app.add_flag("-v,--verbose", verbose, "Tell which transport each connection takes");
  // Everything after "--" is the program's, whatever it looks like.
  const int own_count = static_cast<int>(
      std::find_if(argv, argv + argc, [](const char* word) { return std::strcmp(word, "--") == 0; }) - argv);
  try {
    app.parse(own_count, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  char** command = argv + own_count - app.remaining().size();
  if (app.remaining().empty() && own_count < argc) ++command;
  if (*command == nullptr || (**command == '-' && !app.remaining().empty())) {
    fmt::print(stderr, "sdp-run: {}\n{}",
               *command == nullptr ? "which program?" : fmt::format("unknown option {}", *command),
               app.help());
    return 2;
  }

  const std::string library = find_library();
  if (library.find_first_of(" :") != std::string::npos)
    throw std::runtime_error("LD_PRELOAD cannot name a path with a space or colon: " + library);
  const char* earlier = std::getenv("LD_PRELOAD");
  setenv("LD_PRELOAD", (earlier != nullptr && *earlier != '\0' ? library + ":" + earlier : library).c_str(),
         1);
  if (verbose) setenv("LIBSDP_LOG_LEVEL", "7", 1);
  if (strict) setenv("SIMPLE_LIBSDP", "1", 1);
  if (!transport.empty()) setenv("LIBSDP_TRANSPORT", transport.c_str(), 1);
  if (!proxy.empty()) {
    if (proxy.find("://") == std::string::npos) proxy.insert(0, "http://");
    for (const char* name : {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"})
      setenv(name, proxy.c_str(), 1);
  }
  if (const char* reason = obstacle(find_program(*command))) {
    fmt::print(
        stderr,
        "sdp-run: warning: {} {}; it will use TCP. A local sdproxy with an sdp:// parent can carry it.\n",
        *command, reason);
  }
  execvp(*command, command);
  const int cause = errno;
  fmt::print(stderr, "sdp-run: cannot run {}: {}\n", *command, std::strerror(cause));
  return cause == ENOENT ? 127 : 126;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "sdp-run: %s\n", error.what());
    return 125;
  }
}
