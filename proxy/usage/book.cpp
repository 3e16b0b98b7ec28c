#include "proxy/usage/book.hpp"

#include <SQLiteCpp/SQLiteCpp.h>
#include <SQLiteCpp/VariadicBind.h>
#include <fcntl.h>
#include <sqlite3.h>

#include "proxy/http/text.hpp"
#include "sdp/base/unique_fd.hpp"

namespace proxy::usage {
namespace {

// During a takeover two processes add to it.
constexpr int kLockPatienceMs = 2000;

constexpr const char* kSchema = R"(
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = NORMAL;
  PRAGMA wal_autocheckpoint = 64;
  PRAGMA cache_size = -256;
  CREATE TABLE IF NOT EXISTS usage (day INTEGER, user TEXT, site TEXT, delivered INTEGER, fetched INTEGER,
                                    PRIMARY KEY (day, user, site)) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS debt (id INTEGER PRIMARY KEY, bytes INTEGER);
)";

std::int64_t today() { return std::chrono::system_clock::now().time_since_epoch() / std::chrono::days(1); }

// The row that takes an account which has none, when there are `rows` already.
Account place_among(std::size_t rows, const Account& account) {
  if (rows < Book::kRowsWithSitesMax) return account;
  return {rows < Book::kRowsMax ? account.user : std::string(kOthers), std::string(kOthers)};
}

void add_to(Rows& rows, const Account& account, const Amounts& amounts) {
  const Account with_other_sites{account.user, std::string(kOthers)};
  const bool has_those = rows.size() >= Book::kRowsWithSitesMax && rows.contains(with_other_sites);
  rows[rows.contains(account) ? account
       : has_those            ? with_other_sites
                              : place_among(rows.size(), account)] += amounts;
}

void write_rows(SQLite::Database& database, const Rows& rows) {
  const std::int64_t day = today();
  SQLite::Statement update(database,
                           "UPDATE usage SET delivered = delivered + ?4, fetched = fetched + ?5 WHERE day = "
                           "?1 AND user = ?2 AND site = ?3");
  SQLite::Statement insert(database, "INSERT INTO usage VALUES (?, ?, ?, ?, ?)");
  std::optional<std::size_t> count;
  for (const auto& row : rows) {
    const auto run = [&](SQLite::Statement& statement, const Account& account) {
      statement.reset();
      SQLite::bind(statement, day, account.user, account.site,
                   static_cast<std::int64_t>(row.second.delivered),
                   static_cast<std::int64_t>(row.second.fetched));
      return statement.exec() > 0;
    };
    if (run(update, row.first)) continue;
    if (!count)
      count = database.execAndGet(http::join("SELECT count(*) FROM usage WHERE day = ", day)).getInt64();
    if (*count >= Book::kRowsWithSitesMax && run(update, {row.first.user, std::string(kOthers)})) continue;
    if (const Account place = place_among(*count, row.first); !run(update, place) && run(insert, place))
      ++*count;
  }
  if (count) database.exec(http::join("DELETE FROM usage WHERE day <= ", day - Book::kDaysKept));
}

}  // namespace

Book::Book() = default;

Book::~Book() {
  thread_.stop();
  if (!file_.empty()) save();
}

SQLite::Database& Book::database() {
  if (database_) return *database_;
  // SQLite would make it readable by all.
  if (!file_.empty() && !std::filesystem::exists(file_))
    sdp::UniqueFd(::open(file_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  auto opened = std::make_unique<SQLite::Database>(file_.empty() ? ":memory:" : file_.c_str(),
                                                   SQLite::OPEN_READWRITE, kLockPatienceMs);
  opened->exec(kSchema);
  return *(database_ = std::move(opened));
}

void Book::open(const std::filesystem::path& file) {
  const std::scoped_lock lock(writing_);
  file_ = file;
  try {
    if (!std::filesystem::exists(file)) return;
    const std::int64_t debt = database().execAndGet("SELECT coalesce(max(bytes), 0) FROM debt").getInt64();
    savings.note({0, static_cast<std::uint64_t>(debt)}, {});
  } catch (const std::runtime_error& error) {
    log::debug(error.what());  // The next write says it, or mends it.
  }
}

void Book::add(const Rows& rows, TimePoint now) {
  Amounts all;
  for (const auto& [account, amounts] : rows) all += amounts;
  savings.note(all, now);
  const std::scoped_lock lock(mutex_);
  for (const auto& [account, amounts] : rows) add_to(unsaved_, account, amounts);
}

void Book::save_soon() {
  // With no disk, the rows need only be given their day.
  constexpr Duration kInMemoryPeriod = std::chrono::minutes(1);
  if (file_.empty() && Clock::now() < saved_at_.load() + kInMemoryPeriod) return;
  if (!is_save_due_.exchange(true)) thread_.post([this] { save(); });
}

void Book::write_unsaved() {
  is_save_due_ = false;
  saved_at_ = Clock::now();
  std::unique_lock lock(mutex_);
  const Rows rows = std::exchange(unsaved_, {});
  lock.unlock();
  if (rows.empty() && !database_ && savings.owed() == 0) return;
  try {
    database().exec("BEGIN IMMEDIATE");
    write_rows(database(), rows);
    if (!is_released) database().exec(http::join("REPLACE INTO debt VALUES (0, ", savings.owed(), ")"));
    database().exec("COMMIT");
  } catch (const SQLite::Exception& error) {
    database_.reset();
    if (error.getErrorCode() == SQLITE_CORRUPT || error.getErrorCode() == SQLITE_NOTADB) {
      std::error_code stays;
      std::filesystem::rename(file_, file_.string() + ".damaged", stays);
    }
    lock.lock();
    for (const auto& [account, amounts] : rows) add_to(unsaved_, account, amounts);
    throw;
  }
}

void Book::save() {
  const std::scoped_lock lock(writing_);
  try {
    write_unsaved();
  } catch (const std::runtime_error& error) {
    if (complaints_.allows(Clock::now()))
      log::warning(http::join("usage is kept in memory for now: ", file_.string(), ": ", error.what()));
  }
}

std::map<std::string, Amounts> Book::totals(const Query& query) {
  const std::scoped_lock lock(writing_);
  write_unsaved();
  SQLite::Statement select(database(),
                           "SELECT iif(?1, site, user) AS name, sum(delivered), sum(fetched) FROM usage "
                           "WHERE day > ?2 AND (?3 = '' OR user = ?3) GROUP BY name");
  SQLite::bind(select, query.by_site ? 1 : 0, today() - query.days, query.only_user);
  std::map<std::string, Amounts> totals;
  while (select.executeStep())
    totals[select.getColumn(0).getString()] = {static_cast<std::uint64_t>(select.getColumn(1).getInt64()),
                                               static_cast<std::uint64_t>(select.getColumn(2).getInt64())};
  return totals;
}

}  // namespace proxy::usage
