#include "sdp/preload/rules.hpp"

#include <fnmatch.h>
#include <strings.h>

#include <algorithm>
#include <span>

namespace sdp::preload {
namespace {

using Words = std::span<const std::string>;

bool is(const std::string& word, const char* keyword) { return strcasecmp(word.c_str(), keyword) == 0; }

std::vector<std::string> split(std::string_view line) {
  constexpr std::string_view kBlanks = " \t";
  std::vector<std::string> words;
  for (auto at = line.find_first_not_of(kBlanks); at != std::string_view::npos;
       at = line.find_first_not_of(kBlanks, at)) {
    at += words.emplace_back(line.substr(at, line.find_first_of(kBlanks, at) - at)).size();
  }
  return words;
}

const char* read_log(Words words, Rules& rules) {
  for (; !words.empty(); words = words.subspan(2)) {
    if (words.size() >= 2 && is(words[0], "min-level")) {
      const auto level = parse_decimal(words[1], 9).value_or(0);
      if (level == 0) return "min-level must be from 1 to 9";
      rules.log_level = static_cast<int>(level);
    } else if (words.size() < 2 || !is(words[0], "destination")) {
      return "expected: log [destination stderr|syslog|file NAME] [min-level 1-9]";
    } else if (is(words[1], "file") && words.size() >= 3) {
      rules.log_file = words[2];
      words = words.subspan(1);
    } else if (is(words[1], "stderr") || is(words[1], "syslog")) {
      rules.log_file.clear();
      rules.log_to_syslog = is(words[1], "syslog");
    } else {
      return "the destination must be stderr, syslog or file NAME";
    }
  }
  return nullptr;
}

const char* read_endpoint(const std::string& text, Rules::Rule& rule) {
  const auto colon = text.rfind(':');
  if (colon == std::string::npos) return "expected ADDRESS:PORT, where either may be *";
  std::string address = text.substr(0, colon);
  std::erase_if(address, [](char c) { return c == '[' || c == ']'; });
  rule.network = Network::parse(address);
  if (!rule.network && address != "*") return "the address must be *, an IP address or ADDRESS/PREFIX";
  const std::string ports = text.substr(colon + 1) == "*" ? "0-65535" : text.substr(colon + 1);
  const auto dash = ports.find('-');
  const auto first = parse_decimal(ports.substr(0, dash), UINT16_MAX);
  const auto last = parse_decimal(ports.substr(dash + 1), UINT16_MAX);
  if (!first || !last || *first > *last) return "the port must be *, a number or LOW-HIGH";
  rule.first_port = static_cast<std::uint16_t>(*first);
  rule.last_port = static_cast<std::uint16_t>(*last);
  return nullptr;
}

const char* read_use(Words words, const std::string& program, Rules& rules) {
  if (words.size() != 4) return "expected: use sdp|tcp|both client|server PROGRAM ADDRESS:PORT";
  if (!is(words[0], "sdp") && !is(words[0], "tcp") && !is(words[0], "both"))
    return "the word after use must be sdp, tcp or both";
  const bool server = is(words[1], "server") || is(words[1], "listen");
  if (!server && !is(words[1], "client") && !is(words[1], "connect"))
    return "the role must be server, listen, client or connect";
  Rules::Rule rule{Use::Both, server ? Role::Server : Role::Client, {}, 0, 0};
  if (!is(words[0], "both")) rule.use = is(words[0], "sdp") ? Use::Sdp : Use::Tcp;
  if (const char* problem = read_endpoint(words[3], rule)) return problem;
  if (fnmatch(words[2].c_str(), program.c_str(), 0) == 0) rules.rules.push_back(rule);
  return nullptr;
}

}  // namespace

std::vector<std::string> Rules::read(std::string_view text, const std::string& program) {
  if (text.find('\0') != std::string_view::npos) return {"1: the file is UTF-16 or binary; save it as UTF-8"};
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<std::string> problems;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(
        std::min(text.size(), line.size() + (text.substr(line.size()).starts_with("\r\n") ? 2 : 1)));
    const auto words = split(line.substr(0, line.find('#')));
    if (words.empty()) continue;
    const char* problem = "a line must start with use or log";
    if (is(words[0], "log")) problem = read_log(Words(words).subspan(1), *this);
    if (is(words[0], "use")) problem = read_use(Words(words).subspan(1), program, *this);
    if (problem != nullptr) problems.push_back(std::to_string(number) + ": " + problem);
  }
  return problems;
}

Use Rules::use_for(Role role, const Address& address) const {
  const auto found = std::ranges::find_if(rules, [&](const Rule& rule) {
    return rule.role == role && rule.first_port <= address.port && address.port <= rule.last_port &&
           (!rule.network || rule.network->contains(address));
  });
  return found == rules.end() ? fallback : found->use;
}

}  // namespace sdp::preload
