#include "infiniband_exporter/state/state_files.h"

#include <algorithm>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::state {
namespace {

constexpr Duration kCheckpointInterval = 5min;
constexpr Duration kLongestWaitForScope = 5min;
constexpr const char* kWriterKey = "writer";  // In the scope "", which is the whole directory's.

}  // namespace

// Runs `work`, and a second time if a damaged file had to be set aside.
template <class Work>
tl::expected<std::invoke_result_t<Work>, MemoryTrouble> StateFiles::attempt(Work work) {
  using enum MemoryTrouble::Kind;
  const auto trouble = [&](MemoryTrouble::Kind kind, std::string_view cause) {
    return tl::unexpected(MemoryTrouble{kind, fmt::format("{}: {}", Database::path_in(options_.directory), cause)});
  };
  for (bool is_first_try = true;; is_first_try = false) {
    const auto file = directory_.identify_database();
    try {
      return work();
    } catch (const Database::Newer& exception) {
      return trouble(newer, exception.what());
    } catch (const Database::Damaged& exception) {
      // A command leaves the file to the process that writes it, which may still have its contents in memory.
      if (!is_first_try || !options_.writer || (!options_.is_daemon && directory_.is_claimed_by_another_process()))
        return trouble(damaged, exception.what());
      const auto moved = directory_.set_aside(file, clock_.wall(clock_.now()));
      if (!moved) return trouble(damaged, fmt::format("{}; {}", exception.what(), moved.error().message));
      log::error("the state file is damaged; starting a new one", {{"kept_as", *moved}, {"err", exception.what()}});
      damaged_rows_.clear();
    } catch (const std::exception& exception) {
      return trouble(unread, exception.what());
    }
  }
}

void StateFiles::settle_role(Database& database) {
  const std::optional<std::string> usual = database.rows("", kWriterKey)[kWriterKey];
  const bool is_declared = options_.writer == kDeclaredWriter;
  const bool was_looking =
      std::exchange(only_looks_, !options_.writer || (!is_declared && usual && usual != options_.writer));
  // An earlier release did not say who writes, and that one may keep more than this run would.
  may_drop_old_ = is_declared || usual;
  if (only_looks_ && !was_looking && options_.writer && usual != kDeclaredWriter) {
    log::warn(
        "this run is not remembered, since a check with other flags keeps the directory; --state.write takes it over",
        {{"directory", options_.directory}});
  }
}

std::string StateFiles::choose_fabric_scope(Database& database, const Topology* fabric) {
  if (!options_.fabric) return "";
  if (fabric == nullptr) return guess_fabric_scope(database, *options_.fabric);
  if (std::string stored = find_fabric_scope(database, *options_.fabric, *fabric); !stored.empty()) return stored;
  std::string first = first_fabric_scope(*options_.fabric);
  try {
    // The lock keeps two fabrics that are both new from taking the same name.
    if (std::ranges::count(database.scopes(), first) == 0 && (only_looks_ || directory_.claim(first))) return first;
  } catch (const std::runtime_error&) {
    return first;  // The directory cannot be written, which the first write will report.
  }
  return further_fabric_scope(*options_.fabric, *fabric);
}

tl::expected<StateFiles::Loaded, MemoryTrouble> StateFiles::load(const Topology* fabric, bool with_host) {
  return attempt([&] {
    Scopes scopes;
    StoredMemory stored;
    OperatorActions actions;
    Database database(options_.directory, Database::Access::read, clock_);
    database.transact([&] {
      settle_role(database);
      if (with_host && options_.host) scopes.host = host_scope_ = choose_host_scope(database, *options_.host);
      scopes.fabric = choose_fabric_scope(database, fabric);
      stored = read_memory(database, scopes);
      if (fabric != nullptr && options_.fabric && !stored.memory.world->topology && stored.damaged_rows.empty())
        inherit_from_other_shards(database, options_.fabric->shard, *fabric, stored.memory);
      actions = read_actions(database);
    });
    std::erase_if(damaged_rows_, [&](const auto& row) { return with_host || !is_host_scope(row.first); });
    std::ranges::move(stored.damaged_rows, std::back_inserter(damaged_rows_));
    return Loaded{std::move(stored.memory), scopes.fabric, std::move(actions)};
  });
}

std::optional<MemoryTrouble> StateFiles::damage() const {
  std::vector<std::string> keys;
  keys.reserve(damaged_rows_.size());
  for (const auto& [scope, key] : damaged_rows_) keys.push_back(valid_utf8(key));
  const std::vector<std::string> files = directory_.damaged_files();
  if (keys.empty() && files.empty()) return std::nullopt;
  return MemoryTrouble{
      MemoryTrouble::Kind::damaged,
      files.empty()
          ? fmt::format("{}: {} cannot be read: {}", Database::path_in(options_.directory),
                        counted(keys.size(), "row", "rows"), join_some(keys))
          : fmt::format("some of it was damaged and set aside; check that no device is missing, then delete {}",
                        join_some(files, 2))};
}

tl::expected<StateFiles::Written, MemoryTrouble> StateFiles::write(const Memory& memory, const Backlog& backlog,
                                                                   const std::string& fabric_scope, bool is_last) {
  if (only_looks_) {
    Written nothing{.is_guest = true};
    std::ranges::transform(backlog.events, std::back_inserter(nothing.settled), &QueuedEvent::number);
    return nothing;
  }
  const Scopes wanted{fabric_scope, host_scope_};
  auto written = attempt([&] { return write_owned(memory, backlog, wanted, is_last); });
  if (!written) std::tie(rows_, sampler_) = std::pair<MemoryWriter, LinkSampler>();
  return written;
}

// What could not be read is never overwritten: a copy of the file keeps it.
void StateFiles::set_damaged_rows_aside(const Scopes& owned) {
  const auto is_ours = [&](const auto& row) { return row.first == owned.fabric || row.first == owned.host; };
  if (std::ranges::none_of(damaged_rows_, is_ours)) return;
  const std::string copy = directory_.name_for_damaged_file(clock_.wall(clock_.now()));
  Database database(options_.directory, Database::Access::write, clock_);
  database.copy_to(copy);
  directory_.hand_over(copy);
  database.transact([&] {
    for (const auto& row : damaged_rows_) {
      if (is_ours(row)) database.erase(row.first, row.second);
    }
  });
  const std::size_t count = std::erase_if(damaged_rows_, is_ours);
  log::error("some rows of the state file are damaged; going on with the others",
             {{"rows", std::to_string(count)}, {"kept_as", copy}});
  rows_ = {};
}

// In the transaction that stores the counters' baselines, so that a kill neither loses a count nor repeats it.
void StateFiles::write_records(Database& database, const World& world, const Backlog& backlog, const Scopes& owned,
                               bool is_checkpoint) {
  LinkRecords records(database);
  std::vector<LinkNote> notes;
  if (is_checkpoint || sampler_.has_news(world)) notes = sampler_.sample(world, records.hour_of(world.time));
  notes.insert(notes.begin(), backlog.notes.begin(), backlog.notes.end());
  std::erase_if(notes, [&](const LinkNote& note) { return owned.of(note.place).empty(); });
  records.add(notes);
  // That an observation period goes on is no reason to write.
  if (is_checkpoint || has_new_observation(backlog) || database.has_changed()) {
    for (const ObservationPeriod& observation : backlog.observations) {
      const std::string& scope = observation.is_of_fabric ? owned.fabric : owned.host;
      if (scope.empty()) continue;
      database.add(scope, observation, /*joins_earlier=*/!options_.is_daemon);
      written_observation_ = observation.from;
    }
  }
  if (!is_checkpoint || !may_drop_old_) return;
  records.drop_older_than(options_.retention);
  database.drop_observations_older_than(options_.retention);
}

StateFiles::Written StateFiles::write_owned(const Memory& memory, const Backlog& backlog, const Scopes& wanted,
                                            bool is_last) {
  const Scopes owned{directory_.claim(wanted.fabric) ? wanted.fabric : "",
                     directory_.claim(wanted.host) ? wanted.host : ""};
  Written written{.is_guest = owned.fabric != wanted.fabric || owned.host != wanted.host};
  const Time now = clock_.now();
  std::vector<const Event*> ours;
  for (const auto& [number, queued_at, event] : backlog.events) {
    const bool is_ours = !owned.of(event.place).empty() || event.type == event_type::kExporterStarted;
    if (is_ours) ours.push_back(&event);
    if (is_ours || now - queued_at > kLongestWaitForScope) written.settled.push_back(number);
  }
  set_damaged_rows_aside(owned);
  if (owned.fabric != owned_.fabric || owned.host != owned_.host || directory_.identify_database() != file_) rows_ = {};
  const bool is_checkpoint = is_last || now >= checkpoint_at_.value_or(started_at_ + kCheckpointInterval);
  const bool owns_any = !owned.fabric.empty() || !owned.host.empty();
  const bool has_records = !backlog.notes.empty() || has_new_observation(backlog) || sampler_.has_news(*memory.world);
  if (ours.empty() && !(owns_any && (is_checkpoint || has_records || rows_.has_changes(memory)))) return written;

  Database database(options_.directory, Database::Access::write, clock_);
  database.transact([&] {
    if (database.was_created()) std::tie(rows_, sampler_) = std::pair<MemoryWriter, LinkSampler>();
    rows_.write(database, owned, memory,
                is_checkpoint ? MemoryWriter::Extent::checkpoint : MemoryWriter::Extent::changes);
    // The process that had a scope until now may have seen the same things.
    std::erase_if(ours, [&](const Event* event) {
      const bool is_new_scope = owned_.of(event->place).empty() && event->type != event_type::kExporterStarted;
      return is_new_scope && database.has_equal(*event, started_at_ + 1ms);
    });
    for (const Event* event : ours) database.add(wanted.of(event->place), *event);
    write_records(database, *memory.world, backlog, owned, is_checkpoint);
    if (may_drop_old_) database.drop_events_written_before(now - options_.retention);
    database.put("", kWriterKey, *options_.writer);
    if (!owned.host.empty()) name_host_scope(database, owned.host, *options_.host);
  });
  directory_.hand_over(Database::path_in(options_.directory));
  owned_ = owned;
  file_ = directory_.identify_database();
  if (is_checkpoint) checkpoint_at_ = now + kCheckpointInterval;
  return written;
}

}  // namespace ibx::state
