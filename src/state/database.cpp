#include "infiniband_exporter/state/database.h"

#include <SQLiteCpp/SQLiteCpp.h>
#include <SQLiteCpp/VariadicBind.h>
#include <isa-l/crc.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include <algorithm>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/encoding.h"
#include "infiniband_exporter/state/sql.h"

namespace ibx::state {
namespace {

constexpr int kApplicationId = 0x49425853;  // "IBXS"
constexpr int kBusyMilliseconds = 2000;

constexpr const char* kSchema = R"(
  CREATE TABLE memory (scope TEXT NOT NULL, key TEXT NOT NULL, checksum INTEGER NOT NULL, value BLOB NOT NULL,
                       PRIMARY KEY (scope, key));
  CREATE TABLE events (id INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, scope TEXT NOT NULL, type TEXT NOT NULL,
                       check_name TEXT NOT NULL, guid TEXT NOT NULL, port INTEGER, name TEXT NOT NULL,
                       peer_guid TEXT NOT NULL, peer_port INTEGER, peer TEXT NOT NULL, device TEXT NOT NULL,
                       netdev TEXT NOT NULL, summary TEXT NOT NULL);
  CREATE INDEX events_by_time ON events (time_ms);
)";

constexpr const char* kToVersion2 =
    "ALTER TABLE events ADD COLUMN jobs TEXT NOT NULL DEFAULT ''; PRAGMA user_version = 2";

constexpr const char* kToVersion3 =
    "ALTER TABLE events ADD COLUMN reason TEXT NOT NULL DEFAULT ''; ALTER TABLE events ADD COLUMN written_ms INTEGER; "
    "ALTER TABLE events ADD COLUMN port_label TEXT NOT NULL DEFAULT ''; "
    "ALTER TABLE events ADD COLUMN peer_port_label TEXT NOT NULL DEFAULT ''; PRAGMA user_version = 3";
constexpr const char* kToVersion4 = R"(
  ALTER TABLE events ADD COLUMN actor TEXT NOT NULL DEFAULT '';
  CREATE TABLE vigils (scope TEXT NOT NULL, from_ms INTEGER NOT NULL, to_ms INTEGER NOT NULL, written_ms INTEGER NOT NULL,
                       PRIMARY KEY (scope, from_ms));
  CREATE TABLE links (id INTEGER PRIMARY KEY, guid TEXT NOT NULL, port INTEGER NOT NULL, device TEXT NOT NULL,
                      peer_guid TEXT NOT NULL, serial_number TEXT NOT NULL, part_number TEXT NOT NULL, name TEXT NOT NULL,
                      peer TEXT NOT NULL, peer_port INTEGER, UNIQUE (guid, port, device, peer_guid, serial_number));
  CREATE TABLE link_periods (hours INTEGER NOT NULL, start_hour INTEGER NOT NULL, link INTEGER NOT NULL,
                             downs INTEGER NOT NULL, reboot_downs INTEGER NOT NULL, errors INTEGER NOT NULL,
                             symbol_ber REAL, first_dbm REAL, last_dbm REAL, celsius REAL, load REAL, wait REAL,
                             jobs TEXT NOT NULL, PRIMARY KEY (hours, start_hour, link)) WITHOUT ROWID;
  PRAGMA user_version = 4
)";
constexpr const char* kClockKey = "clock";  // In the scope "", which is the whole directory's.

// SQLite notices a damaged page, but not a damaged value.
std::int64_t checksum_of(const std::string& bytes) {
  return crc32_gzip_refl(0, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

std::int64_t milliseconds(WallTime time) { return time.time_since_epoch().count(); }
std::string guid_text(Guid guid) { return guid != 0 ? format_guid(guid) : ""; }
Guid guid_in(const SQLite::Column& column) { return parse_hex(column.getText()).value_or(0); }

std::optional<unsigned> port_in(const SQLite::Column& column) {
  return column.isNull() ? std::nullopt : std::optional(column.getUInt());
}

}  // namespace

Database::Database(const std::string& directory, Access access, const Clock& clock)
    : access_(access), real_clock_(clock) {
  stored_clock_.emplace(clock, std::nullopt);
  const std::string path = path_in(directory);
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0 && errno == ENOENT && access == Access::read) return;
  modified_ = status.st_mtim.tv_sec * 1s + status.st_mtim.tv_nsec * 1ns;
  // Root may run a command on a directory that the service's user can write.
  if (S_ISLNK(status.st_mode)) throw std::runtime_error("it is a symbolic link");
  // A reader may have to roll back what a killed writer left. Without the right to, SQLite opens the file read-only.
  const int flags = SQLite::OPEN_READWRITE | (access == Access::write ? SQLite::OPEN_CREATE : 0);
  file_ = std::make_unique<SQLite::Database>(path, flags, kBusyMilliseconds);
}

Database::~Database() = default;

void Database::transact(const std::function<void()>& work) {
  if (!file_) {
    work();
    return;
  }
  try {
    // Changed pages wait for the commit, up to 8 MiB, because each spill before it has to sync the journal.
    file_->exec("PRAGMA cache_size = -512; PRAGMA cache_spill = 2048");
    // Closing the file rolls back a transaction that an exception leaves open.
    file_->exec(access_ == Access::write ? "BEGIN IMMEDIATE" : "BEGIN");
    check_version();
    set_clock();
    const int changes = file_->getTotalChanges();
    work();
    if (file_->getTotalChanges() != changes) put("", kClockKey, formats::encode(stored_clock_->mark()));
    file_->exec("COMMIT");
  } catch (const SQLite::Exception& exception) {
    // SQLITE_ERROR is a table or a column that is not there.
    const int code = exception.getErrorCode();
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR) throw Damaged(exception.what());
    throw;
  }
}

bool Database::has_changed() const { return file_->getTotalChanges() > 0; }

void Database::check_version() {
  const int version = version_ = file_->execAndGet("PRAGMA user_version").getInt();
  if (version > kVersion)
    throw Newer(fmt::format("it has format {}, from a later release; this one knows format {}", version, kVersion));
  is_empty_ = file_->execAndGet("SELECT count(*) FROM sqlite_master").getInt() == 0;
  if (!is_empty_ && file_->execAndGet("PRAGMA application_id").getInt() != kApplicationId)
    throw Damaged("it is another program's database");
  if (access_ == Access::read) return;
  was_created_ = std::exchange(is_empty_, false);
  if (was_created_) file_->exec(fmt::format("{} PRAGMA application_id = {}", kSchema, kApplicationId));
  if (was_created_ || version < 2) file_->exec(kToVersion2);
  if (was_created_ || version < 3) file_->exec(kToVersion3);
  if (was_created_ || version < 4) file_->exec(kToVersion4);
  version_ = kVersion;
}

void Database::set_clock() {
  std::optional<StoredClock::Mark> last;
  // Formats 1 and 2 stored Unix time, and the file tells when they last did. That also stands in for a damaged row.
  if (!is_empty_ && !was_created_) last = {.stored = modified_.count(), .wall = modified_.count()};
  if (const auto row = rows("", kClockKey)[kClockKey]) {
    if (auto mark = formats::decode<StoredClock::Mark>(*row)) last = std::move(*mark);
  }
  stored_clock_.emplace(real_clock_, last);
}

void Database::copy_to(const std::string& path) {
  try {
    Query(*file_, "VACUUM INTO ?", path).exec();
  } catch (const SQLite::Exception&) {
    std::remove(path.c_str());
    throw;
  }
}

Rows Database::rows(const std::string& scope, const std::string& only_key) {
  Rows rows;
  if (is_empty_) return rows;
  Query query(*file_, "SELECT key, checksum, value FROM memory WHERE scope = ?1 AND ?2 IN ('', key)", scope, only_key);
  while (query.executeStep()) {
    std::optional<std::string>& value = rows[query.getColumn(0).getString()] = query.getColumn(2).getString();
    if (checksum_of(*value) != query.getColumn(1).getInt64()) value.reset();
  }
  return rows;
}

std::vector<std::string> Database::keys(const std::string& scope) {
  return Query(*file_, "SELECT key FROM memory WHERE scope = ?", scope).texts();
}

std::vector<std::string> Database::scopes() {
  return is_empty_ ? std::vector<std::string>()
                   : Query(*file_, "SELECT DISTINCT scope FROM memory WHERE scope != ''").texts();
}

// A row that is replaced gets the highest rowid.
std::vector<std::string> Database::scopes_latest_first() {
  if (is_empty_) return {};
  return Query(*file_, "SELECT scope FROM memory WHERE scope != '' GROUP BY scope ORDER BY max(rowid) DESC").texts();
}

void Database::put(const std::string& scope, const std::string& key, const std::string& value) {
  if (!put_) {
    put_ = std::make_unique<SQLite::Statement>(
        *file_,
        "REPLACE INTO memory SELECT ?1, ?2, ?3, ?4 "
        "WHERE NOT EXISTS (SELECT 1 FROM memory WHERE scope = ?1 AND key = ?2 AND checksum = ?3 AND value = ?4)");
  }
  put_->tryReset();
  SQLite::bind(*put_, scope, key, checksum_of(value));
  put_->bindNoCopy(4, value.data(), static_cast<int>(value.size()));
  put_->exec();
}

void Database::erase(const std::string& scope, const std::string& key) {
  Query(*file_, "DELETE FROM memory WHERE scope = ? AND key = ?", scope, key).exec();
}

void Database::add(const std::string& scope, const Event& event) {
  const Place& place = event.place;
  // Pods share the column of jobs. Only their names have a slash.
  std::vector<std::string> users = event.jobs;
  users.insert(users.end(), event.pods.begin(), event.pods.end());
  Query(*file_, "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        milliseconds(event.time), scope, event.type, event.check, guid_text(place.guid), place.port, place.name,
        guid_text(place.peer_guid), place.peer_port, place.peer, place.device, place.netdev, event.summary,
        join(users, " "), event.reason, milliseconds(clock().wall(clock().now())), place.port_label,
        place.peer_port_label, event.by)
      .exec();
}

bool Database::has_equal(const Event& event, Time written_since) {
  const Place& place = event.place;
  // Ids rise with the time of writing, so the search ends at the first row that is too old.
  return Query(
             *file_,
             "SELECT 1 FROM events WHERE id > coalesce((SELECT id FROM events WHERE coalesce(written_ms, time_ms) < ? "
             "ORDER BY id DESC LIMIT 1), 0) AND type = ? AND check_name = ? AND guid = ? AND port IS ? AND device = ?",
             milliseconds(clock().wall(written_since)), event.type, event.check, guid_text(place.guid), place.port,
             place.device)
      .executeStep();
}

void Database::drop_events_written_before(Time moment) {
  Query(*file_,
        "DELETE FROM events WHERE id < coalesce((SELECT id FROM events WHERE coalesce(written_ms, time_ms) >= ? "
        "ORDER BY id LIMIT 1), (SELECT max(id) + 1 FROM events))",
        milliseconds(clock().wall(moment)))
      .exec();
  Query(*file_, "DELETE FROM events WHERE id <= (SELECT max(id) FROM events) - ?", kMostEvents).exec();
}

EventList Database::events(const EventQuery& query) {
  EventList list;
  if (is_empty_) return list;
  const std::string sql = fmt::format(
      "SELECT guid, port, name, peer_guid, peer_port, peer, device, netdev, time_ms, type, check_name, summary, {}, "
      "{}, {} "
      "FROM events WHERE time_ms BETWEEN ?1 AND ?2 AND ?3 IN ('', scope) ORDER BY time_ms DESC, id DESC",
      version_ >= 2 ? "jobs" : "''", version_ >= 3 ? "reason, port_label, peer_port_label" : "'', '', ''",
      version_ >= 4 ? "actor" : "''");
  list.observations = observations();
  Query rows(*file_, sql.c_str(), milliseconds(query.since), milliseconds(query.until), query.scope);
  const auto text = [&](int column) { return rows.getColumn(column).getString(); };
  while (rows.executeStep()) {
    if (!query.types.empty() && !query.takes_type(text(9))) continue;
    Place place{guid_in(rows.getColumn(0)),
                port_in(rows.getColumn(1)),
                text(2),
                guid_in(rows.getColumn(3)),
                port_in(rows.getColumn(4)),
                text(5),
                false,
                text(6),
                text(7)};
    place.port_label = text(14);
    place.peer_port_label = text(15);
    std::vector<std::string> jobs;
    const std::string ids = text(12);
    std::vector<std::string> pods;
    for (std::string_view rest = ids; !rest.empty();) {
      const std::string_view user = next_word(rest);
      (user.find('/') != std::string_view::npos ? pods : jobs).emplace_back(user);
    }
    if (!query.takes(place, jobs)) continue;
    if ((list.truncated = list.events.size() == EventQuery::kMostEvents)) break;
    list.events.push_back({WallTime(WallTime::duration(rows.getColumn(8).getInt64())), text(9), text(10),
                           std::move(place), text(11), std::move(jobs), text(13), text(16), std::move(pods)});
  }
  std::ranges::reverse(list.events);
  return list;
}

void Database::add(const std::string& scope, const ObservationPeriod& observation, bool joins_earlier) {
  const std::int64_t from = milliseconds(observation.from);
  const std::int64_t to = milliseconds(observation.to);
  const std::int64_t now = milliseconds(clock().wall(clock().now()));
  const std::int64_t pause = ObservationPeriod::kLongestPause / 1ms;
  const auto prolong = [&] {
    return Query(*file_,
                 "UPDATE vigils SET to_ms = max(to_ms, ?3), written_ms = ?4 WHERE scope = ?1 AND from_ms = "
                 "(SELECT max(from_ms) FROM vigils WHERE scope = ?1 AND from_ms <= ?2) AND to_ms >= ?2 - ?5",
                 scope, from, to, now, pause)
               .exec() > 0;
  };
  if (!joins_earlier || !prolong())
    Query(*file_, "REPLACE INTO vigils VALUES (?, ?, ?, ?)", scope, from, to, now).exec();
}

void Database::drop_observations_older_than(Duration span) {
  Query(*file_, "DELETE FROM vigils WHERE written_ms < ?", milliseconds(clock().wall(clock().now() - span))).exec();
}

std::vector<ObservationPeriod> Database::observations() {
  std::vector<ObservationPeriod> observations;
  if (is_empty_ || version_ < 4) return observations;
  Query rows(*file_, "SELECT from_ms, to_ms, scope NOT LIKE 'host%' FROM vigils");
  const auto time_in = [&](int column) { return WallTime(WallTime::duration(rows.getColumn(column).getInt64())); };
  while (rows.executeStep()) observations.push_back({time_in(0), time_in(1), rows.getColumn(2).getInt() != 0});
  return observations;
}

std::vector<Place> Database::devices_of_events() {
  std::vector<Place> devices;
  if (is_empty_) return devices;
  Query rows(*file_, "SELECT guid, name, device FROM events UNION SELECT peer_guid, peer, '' FROM events");
  while (rows.executeStep()) {
    devices.push_back({.guid = guid_in(rows.getColumn(0)),
                       .name = rows.getColumn(1).getString(),
                       .device = rows.getColumn(2).getString()});
  }
  return devices;
}

}  // namespace ibx::state
