#include "sdp/tools/obstacle.hpp"

#include <elf.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace sdp {
namespace {

namespace fs = std::filesystem;

constexpr int kInterpretersMax = 4;  // As in the kernel.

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

const char* obstacle_in_binary(const fs::path& program) {
  struct stat status{};
  if (stat(program.c_str(), &status) != 0) return nullptr;
  if (((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
      ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid())) {
    return "is setuid or setgid, so the loader ignores LD_PRELOAD";
  }
  if (getuid() != 0 && getxattr(program.c_str(), "security.capability", nullptr, 0) > 0)
    return "has file capabilities, so the loader ignores LD_PRELOAD";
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

// Empty unless the file starts with "#!". For "#!/usr/bin/env NAME" it is NAME.
std::string interpreter_of(const fs::path& script) {
  std::ifstream file(script, std::ios::binary);
  const auto start = read_at<std::array<char, 256>>(file, 0);
  const std::string text(start.data(), strnlen(start.data(), start.size()));
  if (!text.starts_with("#!")) return {};
  std::istringstream words(text.substr(2, text.find('\n') - 2));
  std::string word;
  words >> word;
  if (fs::path(word).filename() != "env") return word;
  while (words >> word) {
    if (!word.starts_with('-') && word.find('=') == std::string::npos) return word;
  }
  return {};
}

}  // namespace

std::string obstacle_to_preload(const std::string& command) {
  std::string prefix;
  fs::path program = find_program(command);
  for (int depth = 0; depth < kInterpretersMax; ++depth) {
    const std::string interpreter = interpreter_of(program);
    if (interpreter.empty()) break;
    program = find_program(interpreter);
    prefix = "is run by " + interpreter + ", which ";
  }
  const char* reason = obstacle_in_binary(program);
  return reason != nullptr ? prefix + reason : "";
}

}  // namespace sdp
