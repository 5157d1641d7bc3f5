#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>

#include "infiniband_exporter/model/event.h"
#include "infiniband_exporter/state/stored_clock.h"

namespace SQLite {
class Database;
class Statement;
}  // namespace SQLite

namespace ibx::state {

// The encoded values of one scope, by key. A row that fails its checksum has none.
using Rows = std::map<std::string, std::optional<std::string>>;

struct EventQuery {
  static constexpr std::size_t kMostEvents = 10000;

  WallTime since = WallTime::min();
  WallTime until = WallTime::max();
  std::string scope{};  // Empty: all.
  std::function<bool(const Place&)> matches{};
  std::string job{};

  std::vector<std::string> types{};  // Empty: all.

  bool takes_type(const std::string& type) const { return types.empty() || std::ranges::count(types, type) > 0; }
  bool takes(const Place& place, const std::vector<std::string>& jobs) const {
    return (job.empty() || std::ranges::count(jobs, job) > 0) && (!matches || matches(place));
  }
};

// A time in which an exporter kept reading.
struct ObservationPeriod {
  // Readings that are further apart leave a gap. Closer ones do not, since counters tell what happened in between.
  static constexpr Duration kLongestPause = 15min;

  WallTime from{};
  WallTime to{};
  bool is_of_fabric = false;  // Otherwise only this host was read.
};

struct EventList {
  std::vector<Event> events{};                    // Oldest first.
  bool truncated = false;                         // There are older ones beyond the limit.
  std::vector<ObservationPeriod> observations{};  // All of them, whatever was asked.
  // Set if the directory could not be read: the time back to which it may have events.
  std::optional<WallTime> unread_since{};
};

// The SQLite file of a state directory. docs/state.md describes its format. Every method throws on an error. Not
// thread-safe.
class Database {
 public:
  static constexpr int kVersion = 4;
  static constexpr std::int64_t kMostEvents = 1'000'000;

  enum class Access : std::uint8_t { read, write };

  struct Damaged : std::runtime_error {
    using runtime_error::runtime_error;
  };
  struct Newer : std::runtime_error {
    using runtime_error::runtime_error;
  };

  static std::string path_in(const std::string& directory) { return directory + "/state.db"; }

  // To read, a file that does not exist is an empty one.
  Database(const std::string& directory, Access access, const Clock& clock);
  ~Database();

  // Runs `work` as one transaction, with any sign of damage thrown as Damaged.
  void transact(const std::function<void()>& work);

  bool was_created() const { return was_created_; }
  bool has_changed() const;  // Since it was opened.

  // For the values and the ages of events. It is valid within a transaction.
  const Clock& clock() const { return *stored_clock_; }
  // Writes the whole database to a new file. Call it outside a transaction.
  void copy_to(const std::string& path);

  Rows rows(const std::string& scope, const std::string& only_key = "");
  std::vector<std::string> keys(const std::string& scope);
  std::vector<std::string> scopes();
  std::vector<std::string> scopes_latest_first();  // By when a row of theirs last changed.
  void put(const std::string& scope, const std::string& key, const std::string& value);  // Writes only a change.
  void erase(const std::string& scope, const std::string& key);

  void add(const std::string& scope, const Event& event);
  bool has_equal(const Event& event, Time written_since);
  void drop_events_written_before(Time moment);
  EventList events(const EventQuery& query);
  std::vector<Place> devices_of_events();

  // With `joins_earlier`, as for a run from cron, it prolongs the latest one if that ended a short while ago.
  void add(const std::string& scope, const ObservationPeriod& observation, bool joins_earlier);
  void drop_observations_older_than(Duration span);
  std::vector<ObservationPeriod> observations();

  // For LinkRecords. Null while the file lacks their tables.
  SQLite::Database* file_with_link_records() const { return !is_empty_ && version_ >= 4 ? file_.get() : nullptr; }

 private:
  void check_version();

  void set_clock();

  const Access access_;
  const Clock& real_clock_;
  std::optional<StoredClock> stored_clock_;
  Duration modified_{};  // The file's, in Unix time.
  std::unique_ptr<SQLite::Database> file_;
  std::unique_ptr<SQLite::Statement> put_;  // A large fabric has thousands of rows.
  int version_ = kVersion;
  bool is_empty_ = true;
  bool was_created_ = false;
};

}  // namespace ibx::state
