#include "infiniband_exporter/state/archive.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/state/state_files.h"

namespace ibx::state {
namespace {

constexpr Duration kRetryPause = 2s;
constexpr std::size_t kMostUnwritten = 10000;

}  // namespace

// What the callers and the archive's thread share.
class Archive::Worker {
 public:
  Worker(ArchiveOptions options, const Clock& clock)
      : options_(std::move(options)), clock_(clock), files_(options_, clock) {}

  bool has_directory() const { return !options_.directory.empty(); }

  void work() {
    std::unique_lock lock(mutex_);
    for (bool is_last = false; !is_last && !is_newer();) {
      changed_.wait(lock, [&] { return stopping_ || attempted_ < requested_; });
      while (!stopping_ && is_resting()) changed_.wait_for(lock, retry_at_ - clock_.now());
      is_last = stopping_;
      const std::uint64_t requested = requested_;
      is_working_ = true;
      busy_until_ = Steady::now() + options_.patience;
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
    News news{std::exchange(recollection_, std::nullopt), damage_};
    if (is_newer()) {
      news.trouble = failure_;
    } else if (must_load_ && has_directory()) {
      news.trouble =
          failure_.value_or(MemoryTrouble{MemoryTrouble::Kind::unread, options_.directory + " does not answer"});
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
    if (recollection_ && recollection_->has_host) has_loaded_host_ = false;
    recollection_.reset();
    const bool was_loaded = !std::exchange(must_load_, true);
    ++requested_;
    changed_.notify_all();
    if (was_loaded) wait_for_thread(lock);
    return false;
  }

  void keep(Memory memory, const std::vector<Event>& events) {
    const std::scoped_lock lock(mutex_);
    if (recalled_findings_ && memory.recollection == recollections_) drop_repeated_findings();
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
    stopping_ = true;
    changed_.notify_all();
    if (!changed_.wait_for(lock, options_.patience, [&] { return ended_; }))
      log::warn("leaving before the state directory was written", {{"directory", options_.directory}});
  }

  // Waits for events that are on their way to the disk, and returns those that cannot get there.
  std::vector<Event> stranded_events() {
    std::unique_lock lock(mutex_);
    const auto is_stranded = [&] { return !has_directory() || failure_ || must_load_; };
    const std::uint64_t wanted = requested_;
    changed_.wait_for(lock, options_.patience,
                      [&] { return is_stranded() || unwritten_.empty() || attempted_ >= wanted || is_guest_; });
    std::vector<Event> events;
    if (is_stranded()) {
      for (const QueuedEvent& queued : unwritten_) events.push_back(queued.event);
    }
    return events;
  }

  // A directory that is failing costs only its own part of the answer.
  Result<> read(const std::function<void(Database&)>& reader) {
    if (!has_directory()) return {};
    Result<> result = read_directory(options_.directory, clock_, reader);
    const std::scoped_lock lock(mutex_);
    return failure_ ? Result<>() : result;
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
  bool is_resting() const { return clock_.now() < retry_at_; }

  void wait_for_thread(std::unique_lock<std::mutex>& lock) {
    if (!has_directory()) return;
    changed_.notify_all();
    const std::uint64_t wanted = requested_;
    changed_.wait_for(lock, options_.patience,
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
    recalled_findings_ = loaded->memory.findings;
    loaded->memory.recollection = ++recollections_;
    recollection_ = {std::move(loaded->memory), with_host};
    return true;
  }

  bool write(std::unique_lock<std::mutex>& lock, bool is_last) {
    if (!memory_ || memory_->recollection != recollections_) return true;
    const Memory memory = *memory_;
    const std::deque<QueuedEvent> events = unwritten_;
    const bool has_fabric = fabric_is_confirmed_ && memory.world->topology && !memory.world->topology_is_remembered;
    const std::string fabric_scope = has_fabric ? fabric_scope_ : "";
    lock.unlock();
    const auto written = files_.write(memory, events, fabric_scope, is_last);
    auto damage = files_.damage();
    lock.lock();
    damage_ = std::move(damage);
    note_outcome(written, unwritable_);
    if (!written) return false;
    std::erase_if(unwritten_, [&](const QueuedEvent& queued) {
      return std::ranges::binary_search(written->settled, queued.number);
    });
    is_guest_ = written->is_guest;
    return !is_guest_ || written->settled.size() == events.size();
  }

  const ArchiveOptions options_;
  const Clock& clock_;
  StateFiles files_;  // Only the archive's thread uses it.
  log::Condition unreadable_{"cannot read the state directory; trying again", "the state directory has been read"};
  log::Condition unwritable_{"cannot write to the state directory; keeping all in memory",
                             "the state directory can be written again"};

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
  unsigned recollections_ = 0;
  std::optional<Recollection> recollection_;
  std::shared_ptr<const std::vector<Finding>> recalled_findings_;

  std::optional<Memory> memory_;
  std::deque<QueuedEvent> unwritten_;
  std::uint64_t last_event_ = 0;
  std::optional<MemoryTrouble> failure_;  // Of the latest turn.
  std::optional<MemoryTrouble> damage_;
  bool is_guest_ = false;
};

Archive::Archive(ArchiveOptions options, const Clock& clock)
    : worker_(std::make_shared<Worker>(std::move(options), clock)) {
  if (worker_->has_directory()) std::thread([worker = worker_] { worker->work(); }).detach();
  flush();
}

Archive::~Archive() {
  if (worker_->has_directory()) worker_->stop();
}

Archive::News Archive::news() { return worker_->news(); }

void Archive::keep(Memory memory, const std::vector<Event>& events) { worker_->keep(std::move(memory), events); }

bool Archive::confirm_fabric(const Topology& discovered) { return worker_->confirm_fabric(discovered); }

void Archive::flush() { worker_->flush(); }

Result<EventList> Archive::events(EventQuery query, bool own_fabric_only) {
  const std::vector<Event> stranded = worker_->stranded_events();
  if (own_fabric_only) query.scope = worker_->fabric_scope();
  EventList list;
  const auto read = worker_->read([&](Database& database) {
    if (!own_fabric_only || !query.scope.empty()) list = database.events(query);
  });
  if (!read) return fail(read.error());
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
  if (const auto read = worker_->read([&](Database& database) { devices = database.devices_of_events(); }); !read)
    return fail(read.error());
  for (const Event& event : worker_->stranded_events()) {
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
