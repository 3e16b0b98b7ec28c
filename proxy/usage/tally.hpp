// One worker's counts, until they go in the book. A tally watches a channel's own count of bytes, so moving a
// body costs nothing more, and a long download still shows as it goes.
#pragma once

#include "proxy/access/caller.hpp"
#include "proxy/config/config.hpp"
#include "proxy/usage/book.hpp"

namespace proxy::usage {

std::string user_of(const access::Caller& caller);

class Tallies;

class Tally : Pinned {
 public:
  ~Tally() { close(); }
  void open(Tallies& tallies, const access::Caller& caller, std::uint64_t Amounts::* amount);
  // Counts what `bytes` rises beyond `from`. It must outlive close().
  void watch(const std::uint64_t& bytes, std::uint64_t from) {
    if (row_ != nullptr) watched_ = &bytes;
    counted_ = from;
  }
  // With bytes that came, and will not be read.
  void close(std::uint64_t dropped = 0);
  // Empty unless it is open.
  [[nodiscard]] Bytes host() const { return row_ != nullptr ? row_->host : Bytes{}; }

  std::optional<Source> source;  // Unset if its body counts that itself.
  sdp::ListHook hook;

 private:
  friend class Tallies;
  struct Row {
    Amounts amounts;
    std::size_t tallies = 0;
    Bytes host;
  };
  void count();

  Tallies* tallies_ = nullptr;
  Row* row_ = nullptr;
  std::uint64_t Amounts::* amount_ = nullptr;
  const std::uint64_t* watched_ = nullptr;
  std::uint64_t counted_ = 0;
};

class Tallies : Pinned {
 public:
  Tallies(Loop& loop, const std::shared_ptr<const Config>& config) : loop_(loop), config_(config) {}
  // Brings the book, and the totals here, up to date.
  void flush();

  Book* book = nullptr;  // Set before any request, like the next.
  std::function<void()> on_news;
  std::uint64_t fetched = 0;
  std::array<std::uint64_t, kSourceNames.size()> delivered{};

 private:
  friend class Tally;
  // No name is spelt out for each request.
  template <class Text>
  using Key = std::tuple<std::optional<std::uint32_t>, decltype(Address::ip), bool, Text, Text>;
  Tally::Row& row_of(const access::Caller& caller);

  Loop& loop_;
  const std::shared_ptr<const Config>& config_;
  struct Named {
    Account account;
    Tally::Row row;
  };
  std::map<Key<std::string>, Named, std::less<>> rows_;
  sdp::List<Tally, &Tally::hook> open_;
  DeferredCall next_flush_{loop_, [this] { flush(); }};
};

}  // namespace proxy::usage
