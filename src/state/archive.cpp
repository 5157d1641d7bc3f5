#include "infiniband_exporter/state/archive.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/state/observations.h"
#include "infiniband_exporter/state/state_files.h"

namespace ibx::state {
namespace {

constexpr Duration kRetryPause = 2s;
constexpr Duration kActionsPause = 2s;
constexpr std::size_t kMostUnwritten = 10000;
constexpr std::size_t kMostNotes = 50000;

}  // namespace

// What the callers and the archive's thread share.
class Archive::Worker {
 public:
  Worker(ArchiveOptions options, const Clock& clock)
      : options_(std::move(options)), clock_(clock), files_(options_, clock) {}

  // A daemon keeps all in memory meanwhile. A user who may only read the directory leaves it to its writer.
  static bool needs_to_write(const ArchiveOptions& options) {
    const bool only_looks = ::access(options.directory.c_str(), W_OK) != 0 && errno == EACCES &&
                            ::access(Database::path_in(options.directory).c_str(), R_OK) == 0;
    return !options.is_daemon && !only_looks;
  }

  bool has_directory() const { return !options_.directory.empty(); }

  void work() {
    std::unique_lock lock(mutex_);
    for (bool is_last = false; !is_last && !is_newer();) {
      changed_.wait_until(lock, actions_due_, [&] { return stopping_ || attempted_ < requested_; });
      if (!stopping_ && Steady::now() >= actions_due_) look_for_actions(lock);
      if (!stopping_ && attempted_ >= requested_) continue;
      while (!stopping_ && is_resting()) changed_.wait_for(lock, retry_at_ - clock_.now());
      is_last = stopping_;
      const std::uint64_t requested = requested_;
      is_working_ = true;
      busy_until_ = Steady::now() + options_.timeout;
      const bool is_done = must_load_ ? is_last || load(lock) : write(lock, is_last);
      is_working_ = false;
      attempted_ = requested;
      // What could not be done is tried again after a pause, even if nothing new comes.
      retry_at_ = is_done ? Time::min() : clock_.now() + kRetryPause;
      if (!is_done) requested_ = std::max(requested_, attempted_ + 1);
      changed_.notify_all();
    }
    files_.release();
    ended_ = true;
    changed_.notify_all();
  }

  void flush() {
    std::unique_lock lock(mutex_);
    wait_for_thread(lock);
  }

  News news() {
    const std::scoped_lock lock(mutex_);
    News news{std::exchange(loaded_, std::nullopt), damage_};
    if (std::exchange(has_new_actions_, false)) news.actions = actions_;
    if (is_newer()) {
      news.trouble = failure_;
    } else if (must_load_ && has_directory()) {
      news.trouble =
          failure_.value_or(MemoryTrouble{MemoryTrouble::Kind::unread, options_.directory + " does not answer"});
    } else if (failure_ && !news.trouble && needs_to_write_) {
      news.trouble = {MemoryTrouble::Kind::unwritten,
                      "the next run cannot compare with this one; " + failure_->message};
    }
    return news;
  }

  bool confirm_fabric(const Topology& discovered) {
    std::unique_lock lock(mutex_);
    const auto guessed = std::exchange(guessed_fabric_, nullptr);
    fabric_is_confirmed_ =
        !has_directory() || (guessed && !guess_may_be_stale_ && share_a_device(discovered, *guessed));
    if (fabric_is_confirmed_) return true;
    discovered_fabric_ = std::make_shared<const Topology>(discovered);
    // A memory that nobody has fetched yet is of the wrong fabric too. Its part for this host is read again.
    if (loaded_ && loaded_->has_host) has_loaded_host_ = false;
    loaded_.reset();
    const bool was_loaded = !std::exchange(must_load_, true);
    ++requested_;
    changed_.notify_all();
    if (was_loaded) wait_for_thread(lock);
    return false;
  }

  Result<> change_actions(const ActionChange& change) {
    const std::scoped_lock one_at_a_time(actions_mutex_);
    auto changed =
        has_directory() ? write_action_change(options_.directory, clock_, change) : Result<OperatorActions>();
    const std::scoped_lock lock(mutex_);
    if (!has_directory()) changed = change.apply_to(*(changed = actions_)).map([&] { return *changed; });
    if (!changed) return fail(changed.error());
    if (!has_directory()) unwritten_.push_back({++last_event_, clock_.now(), change.event});
    take_actions(std::move(*changed));
    return {};
  }

  std::vector<ObservationPeriod> own_observations() {
    const std::scoped_lock lock(mutex_);
    return observations_.until_now();
  }

  void keep(Memory memory, const std::vector<Event>& events, std::vector<LinkNote> notes) {
    const std::scoped_lock lock(mutex_);
    observations_.note_reading(*memory.world);
    if (has_directory() && notes_.size() < kMostNotes) std::ranges::move(notes, std::back_inserter(notes_));
    if (recalled_findings_ && memory.loaded == loads_) drop_repeated_findings();
    // Until a discovery succeeds we hold no lock on the fabric's part, and a command may write it meanwhile.
    guess_may_be_stale_ |= guessed_fabric_ && memory.world->discovery.error;
    if (has_directory()) memory_ = std::move(memory);
    const Time now = clock_.now();
    for (const Event& event : events) unwritten_.push_back({++last_event_, now, event});
    while (unwritten_.size() > kMostUnwritten ||
           (!unwritten_.empty() && now - unwritten_.front().queued_at > options_.retention))
      unwritten_.pop_front();
    ++requested_;
    changed_.notify_all();
  }

  void stop() {
    std::unique_lock lock(mutex_);
    if (std::exchange(stopping_, true)) return;
    changed_.notify_all();
    if (!changed_.wait_for(lock, options_.timeout, [&] { return ended_; }))
      log::warn("leaving before the state directory was written", {{"directory", options_.directory}});
  }

  // Waits for events that are on their way to the disk, and returns those that cannot get there.
  std::vector<Event> unstorable_events() {
    std::unique_lock lock(mutex_);
    const auto is_unstorable = [&] { return !has_directory() || failure_ || must_load_; };
    const std::uint64_t wanted = requested_;
    changed_.wait_for(lock, options_.timeout,
                      [&] { return is_unstorable() || unwritten_.empty() || attempted_ >= wanted || is_guest_; });
    std::vector<Event> events;
    if (is_unstorable()) {
      for (const QueuedEvent& queued : unwritten_) events.push_back(queued.event);
    }
    return events;
  }

  Result<> read(const std::function<void(Database&)>& reader) {
    return has_directory() ? read_directory(options_.directory, clock_, reader) : Result<>();
  }

  // For a directory that cannot be read: what this process still holds. All before that is a gap.
  void mark_as_partial(EventList& list) {
    const std::scoped_lock lock(mutex_);
    list.unread_since = clock_.wall(clock_.now() - options_.retention);
    std::erase_if(list.observations,
                  [&](const ObservationPeriod& observation) { return observation.to <= written_at_; });
    for (ObservationPeriod& observation : list.observations) observation.from = std::max(observation.from, written_at_);
  }

  bool is_failing() {
    const std::scoped_lock lock(mutex_);
    return failure_.has_value();
  }

  std::string fabric_scope() {
    const std::scoped_lock lock(mutex_);
    return fabric_scope_;
  }

  bool is_healthy() {
    const std::scoped_lock lock(mutex_);
    return !failure_ && (!is_working_ || Steady::now() < busy_until_);
  }

 private:
  bool is_newer() const { return failure_ && failure_->kind == MemoryTrouble::Kind::newer; }
  void take_actions(OperatorActions actions) {
    const auto id_of = [](const OperatorAction& action) { return std::pair(action.rule.id, action.rule.until); };
    has_new_actions_ |= !std::ranges::equal(actions, actions_, {}, id_of, id_of);
    actions_ = std::move(actions);
  }

  // A command may have written some. If they cannot be read now, the known ones hold.
  void look_for_actions(std::unique_lock<std::mutex>& lock) {
    if (options_.is_daemon && !must_load_ && !failure_) {
      lock.unlock();
      const std::scoped_lock one_at_a_time(actions_mutex_);
      OperatorActions actions;
      const auto read =
          read_directory(options_.directory, clock_, [&](Database& database) { actions = read_actions(database); });
      lock.lock();
      if (read) take_actions(std::move(actions));
    }
    actions_due_ = Steady::now() + kActionsPause;
  }

  bool is_resting() const { return clock_.now() < retry_at_; }

  void wait_for_thread(std::unique_lock<std::mutex>& lock) {
    if (!has_directory()) return;
    changed_.notify_all();
    const std::uint64_t wanted = requested_;
    changed_.wait_for(lock, options_.timeout,
                      [&] { return ended_ || attempted_ >= wanted || (!is_working_ && is_resting()); });
  }

  // While the memory could not be read, findings that it had were raised as if they were new.
  void drop_repeated_findings() {
    std::set<Finding::Key> known;
    for (const Finding& finding : *recalled_findings_) known.insert(finding.key());
    recalled_findings_.reset();
    std::erase_if(unwritten_, [&](const QueuedEvent& queued) {
      const Event& event = queued.event;
      return event.type == event_type::kFindingRaised && known.erase({event.check, event.place.key()}) > 0;
    });
  }

  template <class Value>
  void note_outcome(const tl::expected<Value, MemoryTrouble>& outcome, log::Condition& condition) {
    failure_ = outcome ? std::nullopt : std::optional(outcome.error());
    if (is_newer()) {
      log::error("leaving the state directory untouched, and keeping all in memory", {{"err", failure_->message}});
    } else {
      condition.report(outcome ? "" : failure_->message);
    }
  }

  // These two return false if they are to be tried again.
  bool load(std::unique_lock<std::mutex>& lock) {
    const std::shared_ptr<const Topology> fabric = discovered_fabric_;
    const bool with_host = !has_loaded_host_;
    lock.unlock();
    auto loaded = files_.load(fabric.get(), with_host);
    auto damage = files_.damage();
    lock.lock();
    note_outcome(loaded, unreadable_);
    if (!loaded) return false;
    if (fabric != discovered_fabric_)
      return true;  // The first discovery ended meanwhile, and has asked for another try.
    must_load_ = false;
    has_loaded_host_ = true;
    damage_ = std::move(damage);
    fabric_scope_ = loaded->fabric_scope;
    fabric_is_confirmed_ = std::exchange(discovered_fabric_, nullptr) != nullptr;
    if (!fabric_is_confirmed_) guessed_fabric_ = loaded->memory.world->topology;
    take_actions(std::move(loaded->actions));
    recalled_findings_ = loaded->memory.findings;
    loaded->memory.loaded = ++loads_;
    loaded_ = {std::move(loaded->memory), with_host};
    return true;
  }

  bool write(std::unique_lock<std::mutex>& lock, bool is_last) {
    if (!memory_ || memory_->loaded != loads_) return true;
    const Memory memory = *memory_;
    const Backlog backlog{unwritten_, notes_, observations_.periods()};
    const bool has_fabric = fabric_is_confirmed_ && memory.world->topology && !memory.world->topology_is_remembered;
    const std::string fabric_scope = has_fabric ? fabric_scope_ : "";
    lock.unlock();
    const auto written = files_.write(memory, backlog, fabric_scope, is_last);
    auto damage = files_.damage();
    lock.lock();
    damage_ = std::move(damage);
    note_outcome(written, unwritable_);
    if (!written) return false;
    if (!written->settled.empty()) written_at_ = clock_.wall(clock_.now());
    std::erase_if(unwritten_, [&](const QueuedEvent& queued) {
      return std::ranges::binary_search(written->settled, queued.number);
    });
    notes_.erase(notes_.begin(), notes_.begin() + std::ssize(backlog.notes));
    is_guest_ = written->is_guest;
    return !is_guest_ || written->settled.size() == backlog.events.size();
  }

  const ArchiveOptions options_;
  const bool needs_to_write_ = needs_to_write(options_);
  const Clock& clock_;
  StateFiles files_;  // Only the archive's thread uses it.
  log::Condition unreadable_{"cannot read the state directory; trying again", "the state directory has been read"};
  log::Condition unwritable_{"cannot write to the state directory; keeping all in memory",
                             "the state directory can be written again"};

  std::mutex actions_mutex_;  // Taken before the other. It keeps an older reading from undoing a change.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t requested_ = 1;  // Turns of the thread. The first loads.
  std::uint64_t attempted_ = 0;
  Time retry_at_ = Time::min();
  Time busy_until_{};
  bool is_working_ = false;
  bool stopping_ = false;
  bool ended_ = false;

  bool must_load_ = true;
  bool has_loaded_host_ = false;
  std::shared_ptr<const Topology> guessed_fabric_;     // What was recalled before the first discovery.
  std::shared_ptr<const Topology> discovered_fabric_;  // Set while its memory has yet to be found.
  bool guess_may_be_stale_ = false;
  bool fabric_is_confirmed_ = false;
  std::string fabric_scope_;
  unsigned loads_ = 0;
  std::optional<LoadedMemory> loaded_;
  std::shared_ptr<const std::vector<Finding>> recalled_findings_;

  std::optional<Memory> memory_;
  std::deque<QueuedEvent> unwritten_;
  std::uint64_t last_event_ = 0;
  std::vector<LinkNote> notes_;
  Observations observations_{clock_};
  WallTime written_at_ = WallTime::min();  // Events from before it are only in the directory.
  OperatorActions actions_;
  bool has_new_actions_ = false;
  Time actions_due_ = Steady::now() + kActionsPause;
  std::optional<MemoryTrouble> failure_;  // Of the latest turn.
  std::optional<MemoryTrouble> damage_;
  bool is_guest_ = false;
};

Archive::Archive(ArchiveOptions options, const Clock& clock)
    : worker_(std::make_shared<Worker>(std::move(options), clock)) {
  if (worker_->has_directory()) std::thread([worker = worker_] { worker->work(); }).detach();
  flush();
}

Archive::~Archive() { finish(); }

void Archive::finish() {
  if (worker_->has_directory()) worker_->stop();
}

Archive::News Archive::news() { return worker_->news(); }

void Archive::keep(Memory memory, const std::vector<Event>& events, std::vector<LinkNote> notes) {
  worker_->keep(std::move(memory), events, std::move(notes));
}

Result<> Archive::change_actions(const ActionChange& change) { return worker_->change_actions(change); }

Result<> Archive::read(const std::function<void(Database&)>& reader) {
  if (!worker_->has_directory()) return fail("links are recorded only with --state.directory");
  flush();
  return worker_->read(reader);
}

bool Archive::confirm_fabric(const Topology& discovered) { return worker_->confirm_fabric(discovered); }

void Archive::flush() { worker_->flush(); }

Result<EventList> Archive::events(EventQuery query, bool own_fabric_only) {
  const std::vector<Event> unstorable = worker_->unstorable_events();
  if (own_fabric_only) query.scope = worker_->fabric_scope();
  EventList list;
  const auto read = worker_->read([&](Database& database) {
    if (!own_fabric_only || !query.scope.empty()) list = database.events(query);
  });
  if (!read && !worker_->is_failing()) return fail(read.error());
  std::ranges::copy(worker_->own_observations(), std::back_inserter(list.observations));
  if (!read) worker_->mark_as_partial(list);
  for (const Event& event : unstorable) {
    if (event.time >= query.since && event.time <= query.until && query.takes_type(event.type) &&
        query.takes(event.place, event.jobs))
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
  if (const auto read = worker_->read([&](Database& database) { devices = database.devices_of_events(); });
      !read && !worker_->is_failing())
    return fail(read.error());
  for (const Event& event : worker_->unstorable_events()) {
    devices.push_back(event.place);
    devices.push_back({.guid = event.place.peer_guid, .name = event.place.peer});
  }
  return devices;
}

std::optional<bool> Archive::is_healthy() const {
  return worker_->has_directory() ? std::optional(worker_->is_healthy()) : std::nullopt;
}

Result<> read_directory(const std::string& directory, const Clock& clock, const std::function<void(Database&)>& read) {
  try {
    Database database(directory, Database::Access::read, clock);
    database.transact([&] { read(database); });
    return {};
  } catch (const std::exception& exception) {
    return fail("cannot read {}: {}", Database::path_in(directory), exception.what());
  }
}

}  // namespace ibx::state
