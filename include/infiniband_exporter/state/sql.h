#pragma once

#include <SQLiteCpp/SQLiteCpp.h>

#include <optional>
#include <string>
#include <vector>

// Only for the code of this module, which alone links SQLite.
namespace ibx::state {

// Values are always bound, and never part of the SQL.
struct Query : SQLite::Statement {
  template <class... Values>
  Query(SQLite::Database& file, const char* sql, const Values&... values) : Statement(file, sql) {
    with(values...);
  }

  // Makes it ready to run again, with other values. One that is absent is NULL.
  template <class... Values>
  Query& with(const Values&... values) {
    reset();
    [[maybe_unused]] int position = 0;
    (bind_value(++position, values), ...);
    return *this;
  }

  std::vector<std::string> texts() {
    std::vector<std::string> column;
    while (executeStep()) column.push_back(getColumn(0).getString());
    return column;
  }

 private:
  template <class Value>
  void bind_value(int position, const std::optional<Value>& value) {
    value ? bind(position, *value) : bind(position);
  }
  template <class Value>
  void bind_value(int position, const Value& value) {
    bind(position, value);
  }
};

}  // namespace ibx::state
