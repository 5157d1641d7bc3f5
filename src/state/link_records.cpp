#include "infiniband_exporter/state/link_records.h"

#include <fmt/format.h>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/sql.h"

namespace ibx::state {
namespace {

constexpr int kHoursOfADay = 24;
constexpr const char* kPeriodColumns =
    "downs, reboot_downs, errors, symbol_ber, first_dbm, last_dbm, celsius, load, wait, jobs, link, start_hour";

LinkValues values_in(Query& row) {
  const auto count = [&](int column) { return static_cast<std::uint64_t>(row.getColumn(column).getInt64()); };
  const auto real = [&](int column) {
    return row.isColumnNull(column) ? std::nullopt : std::optional(row.getColumn(column).getDouble());
  };
  LinkValues values{count(0), count(1), count(2), real(3), real(4), real(5), real(6), real(7), real(8)};
  for (std::string_view rest = row.getColumn(9).getText(); !rest.empty();) values.jobs.emplace_back(next_word(rest));
  return values;
}

// Finds the record that a note belongs to, and begins one if there is none.
class RecordFinder {
 public:
  explicit RecordFinder(SQLite::Database& file)
      : file_(file),
        find_(file,
              "SELECT id, serial_number FROM links WHERE guid = ? AND port = ? AND device = ? AND peer_guid = ? "
              "AND serial_number IN (?, '') ORDER BY serial_number DESC"),
        write_(file, "REPLACE INTO links VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)") {}

  // A record from before the serial number was read gets it now.
  std::int64_t id_for(const LinkNote& note) {
    const Place& place = note.place;
    const std::string guid = place.is_local() ? "" : format_guid(place.guid);
    const std::string peer_guid = place.is_local() ? "" : format_guid(place.peer_guid);
    // No device's name has a slash.
    const std::string device = place.is_member ? place.device + "/" + place.netdev : place.device;
    std::optional<std::int64_t> id;
    if (find_.with(guid, place.port, device, peer_guid, note.serial_number).executeStep()) {
      id = find_.getColumn(0).getInt64();
      if (find_.getColumn(1).getString() == note.serial_number) return *id;
    }
    find_.reset();
    write_
        .with(id, guid, place.port, device, peer_guid, note.serial_number, note.part_number, place.name, place.peer,
              place.peer_port)
        .exec();
    return file_.getLastInsertRowid();
  }

 private:
  SQLite::Database& file_;
  Query find_;
  Query write_;
};

}  // namespace

std::int64_t LinkRecords::hour_of(Time time) const { return clock_.wall(time).time_since_epoch() / 1h; }

std::int64_t LinkRecords::first_fine_hour() const { return (hour_of(clock_.now()) / kHoursOfADay - 1) * kHoursOfADay; }

void LinkRecords::add(std::span<const LinkNote> notes) {
  if (notes.empty()) return;
  RecordFinder records(*file_);
  const std::string select =
      fmt::format("SELECT {} FROM link_periods WHERE hours = ? AND start_hour = ? AND link = ?", kPeriodColumns);
  Query read(*file_, select.c_str());
  Query write(*file_, "REPLACE INTO link_periods VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
  const auto count = [](std::uint64_t number) { return static_cast<std::int64_t>(number); };
  for (const LinkNote& note : notes) {
    const std::int64_t link = records.id_for(note);
    for (const int hours : {1, kHoursOfADay}) {
      const std::int64_t start = hour_of(note.time) / hours * hours;
      LinkValues sum = read.with(hours, start, link).executeStep() ? values_in(read) : LinkValues();
      read.reset();
      sum.add(note.values);
      write
          .with(hours, start, link, count(sum.downs), count(sum.reboot_downs), count(sum.errors), sum.symbol_ber,
                sum.first_dbm, sum.last_dbm, sum.celsius, sum.load, sum.wait, join(sum.jobs, " "))
          .exec();
    }
  }
}

void LinkRecords::drop_older_than(Duration retention) {
  const std::int64_t oldest = hour_of(clock_.now() - retention);
  Query drop(*file_, "DELETE FROM link_periods WHERE hours = ?1 AND start_hour <= ?2 - ?1");
  drop.with(1, std::max(oldest, first_fine_hour())).exec();
  if (drop.with(kHoursOfADay, oldest).exec() > 0)
    file_->exec("DELETE FROM links WHERE id NOT IN (SELECT DISTINCT link FROM link_periods)");
}

std::vector<LinkRecord> LinkRecords::all() {
  std::vector<LinkRecord> records;
  if (file_ == nullptr) return records;
  Query rows(*file_,
             "SELECT id, guid, port, name, peer_guid, peer_port, peer, device, serial_number, part_number FROM links "
             "ORDER BY id");
  const auto text = [&](int column) { return rows.getColumn(column).getString(); };
  while (rows.executeStep()) {
    const auto peer_port = rows.isColumnNull(5) ? std::nullopt : std::optional(rows.getColumn(5).getUInt());
    records.push_back({rows.getColumn(0).getInt64(),
                       {parse_hex(text(1)).value_or(0), rows.getColumn(2).getUInt(), text(3),
                        parse_hex(text(4)).value_or(0), peer_port, text(6), false, text(7)},
                       text(8),
                       text(9)});
    Place& place = records.back().place;
    if (const auto slash = place.device.find('/'); slash != std::string::npos) {
      place.netdev = place.device.substr(slash + 1);
      place.is_member = true;
      place.device.resize(slash);
    }
  }
  return records;
}

void LinkRecords::scan(int hours, std::int64_t from_hour, std::int64_t to_hour, const std::string& condition,
                       const Visit& visit) {
  if (file_ == nullptr) return;
  const std::string sql = fmt::format(
      "SELECT {} FROM link_periods WHERE hours = ? AND start_hour >= ? AND start_hour < ? {} ORDER BY start_hour, link",
      kPeriodColumns, condition);
  Query rows(*file_, sql.c_str(), hours, from_hour / hours * hours, to_hour);
  while (rows.executeStep()) {
    const Time start(std::chrono::hours(rows.getColumn(11).getInt64()) - clock_.unix_offset());
    visit({rows.getColumn(10).getInt64(), start, std::chrono::hours(hours), values_in(rows)});
  }
}

void LinkRecords::for_each_period(Time since, const Visit& visit) {
  scan(hour_of(since) < first_fine_hour() ? kHoursOfADay : 1, hour_of(since), INT64_MAX, "", visit);
}

void LinkRecords::for_each_period_of(const std::vector<std::int64_t>& links, Time since, const Visit& visit) {
  const std::string condition = fmt::format("AND link IN ({})", fmt::join(links, ","));
  scan(kHoursOfADay, hour_of(since), first_fine_hour(), condition, visit);
  scan(1, std::max(hour_of(since), first_fine_hour()), INT64_MAX, condition, visit);
}

}  // namespace ibx::state
