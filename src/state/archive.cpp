#include "infiniband_exporter/state/archive.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/state/directory.h"

namespace ibx::state {
namespace {

constexpr Duration kPatience =
    2500ms;  // With the disk: at the start, at the end, and for events that are on their way.
constexpr Duration kCheckpointInterval = 5min;
constexpr Duration kRetryPause = 2s;
constexpr Duration kLongestWaitForScope = 5min;
constexpr std::size_t kMostUnwritten = 10000;

}  // namespace

class Archive::Writer {
 public:
  Writer(ArchiveOptions options, const Clock& clock)
      : options_(std::move(options)), clock_(clock), directory_(options_.directory) {}

  bool has_directory() const { return !options_.directory.empty(); }

  void work() {
    load();
    std::unique_lock lock(mutex_);
    for (bool is_last = false; !is_last && !is_newer_;) {
      changed_.wait(lock, [&] { return stopping_ || attempted_ < kept_; });
      changed_.wait_until(lock, retry_at_, [&] { return stopping_; });
      is_last = stopping_;
      if (memory_) write(lock, is_last);
      // What could not be written is tried again after the pause, even if nothing new comes.
      if (failing_ || !unwritten_.empty()) kept_ = std::max(kept_, attempted_ + 1);
    }
    ended_ = true;
    changed_.notify_all();
  }

  Memory recall() {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, kPatience, [&] { return recalled_.has_value(); })) {
      log::warn("the state directory does not answer; starting without what it remembers",
                {{"directory", options_.directory}});
    }
    return std::exchange(recalled_, Memory{}).value_or(Memory{});
  }

  void keep(Memory memory, const std::vector<Event>& events) {
    const std::scoped_lock lock(mutex_);
    if (has_directory()) memory_ = std::move(memory);
    for (const Event& event : events) unwritten_.emplace_back(++last_event_, event);
    const WallTime oldest = clock_.wall(clock_.now() - options_.retention);
    while (unwritten_.size() > kMostUnwritten || (!unwritten_.empty() && unwritten_.front().second.time < oldest))
      unwritten_.pop_front();
    ++kept_;
    changed_.notify_all();
  }

  void stop() {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
    if (!changed_.wait_for(lock, kPatience, [&] { return ended_; })) {
      log::warn("leaving before the state directory was written", {{"directory", options_.directory}});
    }
  }

  // Waits for events that are on their way to the disk, and returns those that cannot get there.
  std::vector<Event> stranded_events() {
    std::unique_lock lock(mutex_);
    const auto is_stranded = [&] { return !has_directory() || failing_ || is_newer_; };
    const std::uint64_t wanted = kept_;
    changed_.wait_for(lock, kPatience,
                      [&] { return is_stranded() || unwritten_.empty() || attempted_ >= wanted || is_guest_; });
    std::vector<Event> events;
    if (is_stranded()) {
      for (const auto& [number, event] : unwritten_) events.push_back(event);
    }
    return events;
  }

  // A directory that is failing costs only its own part of the answer.
  Result<> read(const std::function<void(Database&)>& reader) {
    if (!has_directory()) return {};
    Result<> result = read_directory(options_.directory, reader);
    const std::scoped_lock lock(mutex_);
    return failing_ || is_newer_ ? Result<>() : result;
  }

  bool is_healthy() {
    const std::scoped_lock lock(mutex_);
    return !failing_ && !is_newer_ && Steady::now() < busy_until_;
  }

 private:
  using Unwritten = std::deque<std::pair<std::uint64_t, Event>>;

  // Runs `work`, and a second time if a damaged file had to be set aside. Returns what went wrong, if anything.
  std::string attempt(const std::function<void()>& work) {
    for (bool may_set_aside = true;; may_set_aside = false) {
      const auto file = directory_.identify_database();
      try {
        work();
        return "";
      } catch (const Database::Newer& newer) {
        log::error("leaving the state directory untouched, and keeping all in memory",
                   {{"file", Database::path_in(options_.directory)}, {"err", newer.what()}});
        const std::scoped_lock lock(mutex_);
        is_newer_ = true;
        return "";
      } catch (const Database::Damaged& damage) {
        if (!may_set_aside) return damage.what();
        const auto moved = directory_.set_aside(file, clock_.wall(clock_.now()));
        if (!moved) return fmt::format("{}; {}", damage.what(), moved.error().message);
        log::error("the state file is damaged; starting a new one", {{"kept_as", *moved}, {"err", damage.what()}});
      } catch (const std::exception& exception) {
        return exception.what();
      }
    }
  }

  void load() {
    Memory memory;
    const std::string problem = attempt([&] {
      Database database(options_.directory, Database::Access::read);
      database.transact([&] { memory = read_memory(database, options_.scopes, clock_); });
    });
    if (!problem.empty()) {
      log::warn("cannot read the state directory; starting without what it remembers",
                {{"directory", options_.directory}, {"err", problem}});
    }
    const std::scoped_lock lock(mutex_);
    if (!recalled_) recalled_ = std::move(memory);
    busy_until_ = Time::max();
    changed_.notify_all();
  }

  void write(std::unique_lock<std::mutex>& lock, bool is_last) {
    const std::uint64_t kept = kept_;
    const Memory memory = *memory_;
    const Unwritten events = unwritten_;
    busy_until_ = Steady::now() + kPatience;
    lock.unlock();
    std::vector<std::uint64_t> settled;
    bool is_guest = false;
    const std::string problem = attempt([&] { settled = write_owned(memory, events, is_last, is_guest); });
    if (!problem.empty()) rows_ = {};
    unwritable_.report(problem.empty() ? "" : fmt::format("{}: {}", options_.directory, problem));

    lock.lock();
    std::erase_if(unwritten_, [&](const auto& entry) { return std::ranges::binary_search(settled, entry.first); });
    failing_ = !problem.empty();
    is_guest_ = is_guest;
    retry_at_ = failing_ || settled.size() < events.size() ? Steady::now() + kRetryPause : Time{};
    busy_until_ = Time::max();
    attempted_ = kept;
    changed_.notify_all();
  }

  // Returns the numbers of the events that need not be kept any longer.
  std::vector<std::uint64_t> write_owned(const Memory& memory, const Unwritten& events, bool is_last, bool& is_guest) {
    const Scopes owned{directory_.claim(options_.scopes.fabric), directory_.claim(options_.scopes.host)};
    is_guest = owned.fabric != options_.scopes.fabric || owned.host != options_.scopes.host;
    const Time now = clock_.now();
    std::vector<std::uint64_t> settled;
    std::vector<const Event*> ours;
    for (const auto& [number, event] : events) {
      const bool is_ours = !owned.of(event.place).empty() || event.type == event_type::kExporterStarted;
      if (is_ours) ours.push_back(&event);
      if (is_ours || event.time < clock_.wall(now - kLongestWaitForScope)) settled.push_back(number);
    }
    if (owned.fabric != owned_.fabric || owned.host != owned_.host || directory_.identify_database() != file_)
      rows_ = {};
    const bool is_checkpoint = is_last || now >= checkpoint_at_;
    const bool owns_any = !owned.fabric.empty() || !owned.host.empty();
    if (ours.empty() && !(owns_any && (is_checkpoint || rows_.has_changes(memory)))) return settled;

    Database database(options_.directory, Database::Access::write);
    database.transact([&] {
      if (database.was_created()) rows_ = {};
      rows_.write(database, owned, memory,
                  is_checkpoint ? MemoryWriter::Extent::checkpoint : MemoryWriter::Extent::changes, clock_);
      // The process that had a scope until now may have seen the same things.
      std::erase_if(ours, [&](const Event* event) {
        const bool is_new_scope = owned_.of(event->place).empty() && event->type != event_type::kExporterStarted;
        return is_new_scope && database.has_like(*event, started_at_);
      });
      for (const Event* event : ours) database.add(options_.scopes.of(event->place), *event);
      database.drop_events_before(clock_.wall(now - options_.retention));
    });
    directory_.hand_over(Database::path_in(options_.directory));
    owned_ = owned;
    file_ = directory_.identify_database();
    if (is_checkpoint) checkpoint_at_ = now + kCheckpointInterval;
    return settled;
  }

  const ArchiveOptions options_;
  const Clock& clock_;

  // Only the writing thread uses these.
  const WallTime started_at_ = clock_.wall(clock_.now());
  Directory directory_;
  Scopes owned_;
  Directory::FileId file_{};
  MemoryWriter rows_;
  Time checkpoint_at_ = clock_.now() + kCheckpointInterval;
  log::Condition unwritable_{"cannot write to the state directory; keeping all in memory",
                             "the state directory can be written again"};

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Memory> recalled_;
  std::optional<Memory> memory_;
  Unwritten unwritten_;
  std::uint64_t last_event_ = 0;
  std::uint64_t kept_ = 0;
  std::uint64_t attempted_ = 0;
  Time retry_at_{};
  Time busy_until_{};
  bool failing_ = false;
  bool is_guest_ = false;
  bool is_newer_ = false;
  bool stopping_ = false;
  bool ended_ = false;
};

Archive::Archive(ArchiveOptions options, const Clock& clock)
    : writer_(std::make_shared<Writer>(std::move(options), clock)) {
  if (writer_->has_directory()) std::thread([writer = writer_] { writer->work(); }).detach();
}

Archive::~Archive() {
  if (writer_->has_directory()) writer_->stop();
}

Memory Archive::recall() { return writer_->has_directory() ? writer_->recall() : Memory{}; }

void Archive::keep(Memory memory, const std::vector<Event>& events) { writer_->keep(std::move(memory), events); }

Result<EventList> Archive::events(const EventQuery& query) {
  const std::vector<Event> stranded = writer_->stranded_events();
  EventList list;
  if (const auto read = writer_->read([&](Database& database) { list = database.events(query); }); !read)
    return fail(read.error());
  for (const Event& event : stranded) {
    if (event.time >= query.since && event.time <= query.until && query.takes(event.place, event.jobs))
      list.events.push_back(event);
  }
  if (list.events.size() > EventQuery::kMostEvents) {
    list.events.erase(list.events.begin(), list.events.end() - EventQuery::kMostEvents);
    list.truncated = true;
  }
  return list;
}

Result<std::vector<Place>> Archive::devices_of_events() {
  std::vector<Place> devices;
  if (const auto read = writer_->read([&](Database& database) { devices = database.devices_of_events(); }); !read)
    return fail(read.error());
  for (const Event& event : writer_->stranded_events()) {
    devices.push_back(event.place);
    devices.push_back({.guid = event.place.peer_guid, .name = event.place.peer});
  }
  return devices;
}

std::optional<bool> Archive::is_healthy() const {
  return writer_->has_directory() ? std::optional(writer_->is_healthy()) : std::nullopt;
}

Result<> read_directory(const std::string& directory, const std::function<void(Database&)>& read) {
  try {
    Database database(directory, Database::Access::read);
    database.transact([&] { read(database); });
    return {};
  } catch (const std::exception& exception) {
    return fail("cannot read {}: {}", Database::path_in(directory), exception.what());
  }
}

}  // namespace ibx::state
