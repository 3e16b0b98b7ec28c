#include "proxy/pins/xet_list.hpp"

#include <re2/re2.h>

#include <nlohmann/json.hpp>

namespace proxy::pins {
namespace {

using nlohmann::json;

// Its first byte and its end.
std::pair<std::uint64_t, std::uint64_t> bounds_of(Bytes range) {
  static const re2::RE2 pattern(R"(bytes=(\d+)-(\d*))");
  std::uint64_t first = 0;
  std::string last;
  re2::RE2::FullMatch(range, pattern, &first, &last);
  return {first, sdp::parse_decimal(last, INT64_MAX).value_or(INT64_MAX) + 1};
}

json parse_list(Bytes text) {
  return json::parse(text, [](int depth, json::parse_event_t, json&) { return depth < 16; });
}

// A term is some chunks of one xorb. A list's terms follow each other in the file.
class Joined {
 public:
  // In order of their ranges. False if there is a gap before it.
  bool add(const XetList& list) {
    const json parsed = parse_list(list.json);
    const auto [first, asked_end] = bounds_of(list.range);
    std::uint64_t start = first - parsed.at("offset_into_first_range").get<std::uint64_t>();
    if (terms_.empty()) start_ = end_ = start;
    if (start > end_) return false;
    for (const json& term : parsed.at("terms")) {
      const std::uint64_t end = start + term.at("unpacked_length").get<std::uint64_t>();
      if (end > end_) add_term(term, start, end);
      start = end;
    }
    has_last_ |= start < asked_end;
    for (const char* name : {"xorbs", "fetch_info"}) {
      if (!parsed.contains(name)) continue;
      sources_name_ = name;
      for (const auto& [xorb, sources] : parsed.at(name).items()) {
        for (const json& source : sources) sources_[xorb].push_back(source);
      }
    }
    return true;
  }

  [[nodiscard]] std::optional<std::string> list(std::uint64_t first, std::uint64_t end) const {
    if (first < start_) return std::nullopt;
    if (first >= end_) return "";
    json list{{"terms", json::array()}, {sources_name_, json::object()}};
    std::uint64_t start = start_;
    for (const json& term : terms_) {
      const std::uint64_t next = start + term.at("unpacked_length").get<std::uint64_t>();
      if (start <= first && first < next) list["offset_into_first_range"] = first - start;
      if (first < next && start < end) {
        list["terms"].push_back(term);
        const std::string xorb = term.at("hash");
        list[sources_name_][xorb] = sources_.at(xorb);
      }
      start = next;
    }
    return list.dump();
  }

  [[nodiscard]] std::uint64_t end() const { return end_; }
  [[nodiscard]] bool has_last() const { return has_last_; }

 private:
  void add_term(json term, std::uint64_t start, std::uint64_t end) {
    if (start < end_) {
      // Two lists both have the chunks across which they meet.
      const json& earlier = terms_.back();
      if (earlier.at("hash") != term.at("hash")) throw std::out_of_range("the lists disagree");
      term.at("range").at("start") = earlier.at("range").at("end");
      term.at("unpacked_length") = end - end_;
    }
    terms_.push_back(std::move(term));
    end_ = end;
  }

  std::vector<json> terms_;
  std::map<std::string, json> sources_;
  std::string sources_name_;
  std::uint64_t start_ = 0;
  std::uint64_t end_ = 0;
  bool has_last_ = false;
};

class Planner {
 public:
  explicit Planner(const json& list) {
    plan.skipped_bytes = list.at("offset_into_first_range");
    for (const auto& [xorb, sources] : list.at(list.contains("xorbs") ? "xorbs" : "fetch_info").items()) {
      for (const json& source : sources) {
        if (source.contains("url_range"))
          add_source(xorb, source, source.at("range"), source.at("url_range"));
        for (const json& part : source.value("ranges", json::array()))
          add_source(xorb, source, part.at("chunks"), part.at("bytes"));
      }
    }
    for (const json& term : list.at("terms")) add_term(term.at("hash"), term.at("range"));
  }

  XetPlan plan;

 private:
  void add_source(const std::string& xorb, const json& source, const json& chunks, const json& bytes) {
    constexpr std::uint64_t kXorbBytesMax = std::uint64_t{1} << 30;
    const std::uint64_t first = bytes.at("start");
    const std::uint64_t last = bytes.at("end");
    if (last < first || last >= kXorbBytesMax) throw std::out_of_range("no xorb has those bytes");
    offered_[xorb].push_back({plan.sources.size(), chunks.at("start"), chunks.at("end")});
    plan.sources.push_back({source.at("url"), first, last + 1});
  }

  void add_term(const std::string& xorb, const json& chunks) {
    const std::size_t first = chunks.at("start");
    const std::size_t end = chunks.at("end");
    const std::vector<XetPlan::Term>& offered = offered_.at(xorb);
    const auto holder = std::ranges::find_if(offered, [&](const XetPlan::Term& one) {
      return one.first_chunk <= first && first <= end && end <= one.end_chunk;
    });
    if (holder == offered.end()) throw std::out_of_range("no source has those chunks");
    plan.terms.push_back({holder->source, first - holder->first_chunk, end - holder->first_chunk});
  }

  std::map<std::string, std::vector<XetPlan::Term>> offered_;  // Counted from their xorb's first chunk.
};

}  // namespace

Bytes xet_file_listed_by(Bytes path) {
  constexpr Bytes kFolder = "/reconstructions/";
  const std::size_t at = path.find(kFolder);
  return at == Bytes::npos ? Bytes{} : path.substr(at + kFolder.size());
}

std::optional<XetPlan> plan_of(Bytes list) {
  try {
    return Planner(parse_list(list)).plan;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::optional<std::string> xet_list_for(Bytes range, std::vector<XetList> recorded) {
  std::ranges::sort(recorded, {}, [](const XetList& list) { return bounds_of(list.range); });
  const auto [first, end] = bounds_of(range);
  try {
    Joined joined;
    bool has_last = false;
    for (const XetList& list : recorded) {
      if (list.json.empty()) has_last |= bounds_of(list.range).first <= joined.end();
      if (!list.json.empty() && !joined.add(list)) break;
    }
    // A short list tells the client that the file ends there.
    return end <= joined.end() || has_last || joined.has_last() ? joined.list(first, end) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace proxy::pins
