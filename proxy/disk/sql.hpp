// SQLite's C interface with C++'s lifetimes. For one thread at a time.
#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "proxy/disk/record.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace proxy::disk {

// The index makes no sense, and trying again will not help.
class DamagedIndex : public Fault {
 public:
  using Fault::Fault;
};

// A statement that is being run. Its strings are bound as blobs, which compare byte by byte.
class Rows : Pinned {
 public:
  template <class... Values>
  explicit Rows(sqlite3_stmt* statement, const Values&... values) : statement_(statement) {
    (bind(values), ...);
  }
  ~Rows();

  bool next();
  [[nodiscard]] bool is_null(int column) const;
  [[nodiscard]] std::uint64_t number(int column) const;
  [[nodiscard]] std::string bytes(int column) const;

 private:
  void bind(std::uint64_t number);
  void bind(Bytes bytes);
  void bind_null();
  template <class Value>
  void bind(const std::optional<Value>& value) {
    value ? bind(*value) : bind_null();
  }

  sqlite3_stmt* statement_;
  int bound_ = 0;
};

// Every call throws a Fault on an error.
class Database : Pinned {
 public:
  explicit Database(const std::filesystem::path& file);

  void script(const char* sql);
  // `sql` is a literal, and is compiled once.
  template <class... Values>
  Rows query(const char* sql, const Values&... values) {
    return Rows(compiled(sql), values...);
  }
  // The first column of the first row; 0 if there is none.
  template <class... Values>
  std::uint64_t run(const char* sql, const Values&... values) {
    Rows rows(compiled(sql), values...);
    const bool any = rows.next();
    const std::uint64_t first = any ? rows.number(0) : 0;
    while (any && rows.next()) {
    }
    return first;
  }
  [[nodiscard]] bool in_transaction() const;

 private:
  sqlite3_stmt* compiled(const char* sql);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace proxy::disk
