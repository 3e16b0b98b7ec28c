// Each day's totals by user and site, in an SQLite database: on the first disk, or else in memory. The
// workers share it, and a thread of its own does the writing.
#pragma once

#include <filesystem>

#include "proxy/io/offload.hpp"
#include "proxy/log/log.hpp"
#include "proxy/usage/savings.hpp"
#include "proxy/usage/troubles.hpp"

namespace SQLite {
class Database;
}

namespace proxy::usage {

class Book : Pinned {
 public:
  static constexpr int kDaysKept = 400;
  // A day's rows. Past the first, a new site counts among the others, and past the second a new user too.
  static constexpr std::size_t kRowsWithSitesMax = 2000;
  static constexpr std::size_t kRowsMax = 4000;

  Book();
  ~Book();
  void open(const std::filesystem::path& file);
  void add(const Rows& rows, TimePoint now);
  // Has what is new written soon.
  void save_soon();

  // These wait for the disk.
  struct Query {
    int days = 1;  // Today, in UTC, and those before it.
    bool by_site = false;
    std::string only_user;
  };
  // Throws std::runtime_error.
  std::map<std::string, Amounts> totals(const Query& query);
  void save();
  // While set, a successor keeps the debt.
  std::atomic<bool> is_released{false};

  Savings savings;
  Troubles troubles;

 private:
  // Under `writing_`.
  void write_unsaved();
  SQLite::Database& database();

  std::filesystem::path file_;
  std::mutex mutex_;
  Rows unsaved_;
  std::atomic<bool> is_save_due_{false};
  std::atomic<TimePoint> saved_at_{Clock::now()};
  std::mutex writing_;
  std::unique_ptr<SQLite::Database> database_;
  log::Throttle complaints_;
  Offload thread_{1};
};

}  // namespace proxy::usage
