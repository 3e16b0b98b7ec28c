#include "proxy/usage/tally.hpp"

namespace proxy::usage {
namespace {

constexpr Duration kFlushPeriod = Milliseconds(250);
// While tunnels are open, and nothing moves.
constexpr Duration kIdleFlushPeriod = std::chrono::seconds(2);

}  // namespace

std::string user_of(const access::Caller& caller) {
  if (caller.is_relayed()) return caller.usage_name;
  std::string name;
  if (!caller.user().empty()) {
    http::append_printable(name, http::join(kLogin, caller.user()), true);
    return name;
  }
  return caller.unix_user ? http::join(kUnixUser, *caller.unix_user)
                          : http::join(kAddress, caller.client.ip_text());
}

void Tally::open(Tallies& tallies, const access::Caller& caller, std::uint64_t Amounts::* amount) {
  tallies_ = &tallies;
  amount_ = amount;
  row_ = &tallies.row_of(caller);
  ++row_->tallies;
  tallies.open_.push_back(*this);
  tallies.next_flush_.run_by(tallies.loop_.now() + kFlushPeriod);
}

void Tally::count() {
  if (watched_ == nullptr || *watched_ <= counted_) return;
  const std::uint64_t more = *watched_ - std::exchange(counted_, *watched_);
  row_->amounts.*amount_ += more;
  if (source) tallies_->delivered[static_cast<std::size_t>(*source)] += more;
}

void Tally::close(std::uint64_t dropped) {
  if (row_ == nullptr) return;
  count();
  row_->amounts.*amount_ += dropped;
  --std::exchange(row_, nullptr)->tallies;
  hook.unlink();
  watched_ = nullptr;
  source.reset();
  tallies_->next_flush_.run_by(tallies_->loop_.now() + kFlushPeriod);
}

Tally::Row& Tallies::row_of(const access::Caller& caller) {
  const Bytes host = caller.request->url.host;
  const Key<Bytes> key{caller.unix_user, caller.client.ip, caller.is_relayed(),
                       caller.is_relayed() ? Bytes(caller.usage_name) : caller.user(), host};
  if (const auto found = rows_.find(key); found != rows_.end()) return found->second.row;
  const sites::Site* site = sites::site_of(config_->sites, host);
  const Account account{user_of(caller), site != nullptr ? site->domains.front() : std::string(host)};
  auto& [kept, named] = *rows_.emplace(key, Named{account}).first;
  named.row.host = std::get<4>(kept);
  return named.row;
}

void Tallies::flush() {
  for (Tally& tally : open_) tally.count();
  Rows news;
  for (auto& [key, named] : rows_) {
    fetched += named.row.amounts.fetched;
    if (!named.row.amounts.is_empty()) news[named.account] += std::exchange(named.row.amounts, {});
  }
  std::erase_if(rows_, [](const auto& one) { return one.second.row.tallies == 0; });
  if (!rows_.empty()) next_flush_.run_by(loop_.now() + (news.empty() ? kIdleFlushPeriod : kFlushPeriod));
  if (news.empty()) return;
  book->add(news, Clock::now());
  book->save_soon();
  on_news();
}

}  // namespace proxy::usage
