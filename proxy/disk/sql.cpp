#include "proxy/disk/sql.hpp"

#include <sqlite3.h>

namespace proxy::disk {
namespace {

int checked(sqlite3* connection, int status) {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return status;
  const std::string message = std::string("the index: ") + sqlite3_errmsg(connection);
  // Our statements are fixed, so a plain error or a broken constraint means that the schema or data changed.
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR ||
      status == SQLITE_CONSTRAINT)
    throw DamagedIndex(message);
  throw Fault(message);
}

}  // namespace

Rows::~Rows() { sqlite3_reset(statement_); }

bool Rows::next() { return checked(sqlite3_db_handle(statement_), sqlite3_step(statement_)) == SQLITE_ROW; }

bool Rows::is_null(int column) const { return sqlite3_column_type(statement_, column) == SQLITE_NULL; }

std::uint64_t Rows::number(int column) const { return sqlite3_column_int64(statement_, column); }

std::string Rows::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, data + sqlite3_column_bytes(statement_, column)};
}

void Rows::bind(std::uint64_t number) {
  sqlite3_bind_int64(statement_, ++bound_, static_cast<std::int64_t>(number));
}

void Rows::bind(Bytes bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how SQLite spells SQLITE_TRANSIENT.
  sqlite3_bind_blob64(statement_, ++bound_, bytes.empty() ? "" : bytes.data(), bytes.size(),
                      SQLITE_TRANSIENT);
}

void Rows::bind_null() { sqlite3_bind_null(statement_, ++bound_); }

Database::Database(const std::filesystem::path& file) : connection_(nullptr, sqlite3_close) {
  sqlite3* opened = nullptr;
  const int status =
      sqlite3_open_v2(file.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(opened);
  checked(opened, status);
}

void Database::script(const char* sql) {
  checked(connection_.get(), sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr));
}

bool Database::in_transaction() const { return sqlite3_get_autocommit(connection_.get()) == 0; }

sqlite3_stmt* Database::compiled(const char* sql) {
  auto& statement = statements_.try_emplace(sql, nullptr, sqlite3_finalize).first->second;
  if (!statement) {
    sqlite3_stmt* prepared = nullptr;
    checked(connection_.get(), sqlite3_prepare_v2(connection_.get(), sql, -1, &prepared, nullptr));
    statement.reset(prepared);
  }
  return statement.get();
}

}  // namespace proxy::disk
