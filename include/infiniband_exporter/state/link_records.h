#pragma once

#include "infiniband_exporter/state/database.h"
#include "infiniband_exporter/state/link_values.h"

namespace ibx::state {

// One cable at one place. A cable that is moved gets another record, and so does a port that gets a new cable.
struct LinkRecord {
  std::int64_t id = 0;
  Place place{};
  std::string serial_number{};
  std::string part_number{};
};

// The links' records in the database. Each has a row for every day, and since yesterday for every hour, in which
// something was noted. It must be used within one transaction, and throws as the database does.
class LinkRecords {
 public:
  struct Period {
    std::int64_t link = 0;
    Time start{};
    std::chrono::hours length{};
    LinkValues values{};
  };
  using Visit = std::function<void(const Period&)>;

  explicit LinkRecords(Database& database) : file_(database.file_with_link_records()), clock_(database.clock()) {}

  std::int64_t hour_of(Time time) const;
  void add(std::span<const LinkNote> notes);
  void drop_older_than(Duration retention);

  std::vector<LinkRecord> all();
  // Visits the periods of all links that reach past `since`, oldest first, in the coarsest rows that will do.
  void for_each_period(Time since, const Visit& visit);
  // The same for some links, in the finest rows that there are.
  void for_each_period_of(const std::vector<std::int64_t>& links, Time since, const Visit& visit);

 private:
  std::int64_t first_fine_hour() const;
  void scan(int hours, std::int64_t from_hour, std::int64_t to_hour, const std::string& condition, const Visit& visit);

  SQLite::Database* file_;
  const Clock& clock_;
};

}  // namespace ibx::state
