// Reads a squid.conf into directives: comments gone, continued lines joined, and included files in their
// place.
#pragma once

#include <filesystem>
#include <vector>

#include "proxy/common.hpp"

namespace proxy::squid {

struct Line {
  std::string place;               // "FILE:NUMBER".
  std::filesystem::path folder;    // Of its file.
  std::vector<std::string> words;  // At least one.

  [[nodiscard]] const std::string& name() const { return words.front(); }
  // Empty past the end.
  [[nodiscard]] Bytes word(std::size_t index) const {
    return index < words.size() ? Bytes(words[index]) : Bytes{};
  }
  // Safe to show in a comment or a terminal.
  [[nodiscard]] std::string text() const;
  [[noreturn]] void reject(Bytes cause) const;
};

// These throw ConfigError.
std::vector<Line> read_conf(const std::filesystem::path& file);
// The lines of a list that an acl names in quotes, trimmed, but for blank ones and comments.
std::vector<std::string> read_list(const Line& acl, const std::filesystem::path& file);

// Up to a word that starts with #.
std::vector<std::string> split_words(Bytes text);

}  // namespace proxy::squid
