// One value from the config, which knows where it came from and so how to complain.
#pragma once

#include <toml++/toml.h>

#include <filesystem>
#include <functional>
#include <span>

#include "proxy/config/text_file.hpp"

namespace proxy::config {

class Value {
 public:
  static constexpr const char* kDefault = "the default";

  // `origin` is kDefault, "--set" or a variable's name; empty for the file, whose nodes know their own lines.
  Value(const toml::node& node, std::string key, std::string origin)
      : node_(&node), key_(std::move(key)), origin_(std::move(origin)) {}

  // The cause, after the value's place and key.
  [[nodiscard]] std::string complaint(const std::string& cause) const;
  [[noreturn]] void reject(const std::string& cause) const { throw ConfigError(complaint(cause)); }
  [[nodiscard]] bool is_default() const { return origin_ == kDefault; }
  [[nodiscard]] const toml::node& node() const { return *node_; }
  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] Value child(const toml::node& node, Bytes name) const;

  [[nodiscard]] bool flag() const;
  [[nodiscard]] std::uint64_t number(std::uint64_t least, std::uint64_t most) const;
  // A number of bytes, or a string such as "64MiB".
  [[nodiscard]] std::uint64_t size(std::uint64_t least, std::uint64_t most) const;
  [[nodiscard]] std::string text() const;
  // The index of the value among `choices`, in any letter case.
  [[nodiscard]] std::size_t choice(std::span<const Bytes> choices) const;
  // Relative to the config file.
  [[nodiscard]] std::filesystem::path path() const;
  // The elements of an array, or a lone value as a list of one.
  [[nodiscard]] std::vector<Value> list() const;
  // The members of a table, after checking that each is one of `known`.
  [[nodiscard]] std::map<std::string, Value> members(std::span<const Bytes> known) const;
  // Calls `accept` with each line of the file that this value names, but for blank lines and comments.
  // It returns what is wrong with the line, or null.
  void read_lines(const std::function<const char*(Bytes)>& accept) const;

 private:
  const toml::node* node_;
  std::string key_;
  std::string origin_;
};

// "unknown key", with one of `known` as a suggestion if any is alike.
std::string unknown_key(Bytes key, std::span<const Bytes> known);

}  // namespace proxy::config
