#pragma once

#include <deque>

#include "infiniband_exporter/state/archive.h"
#include "infiniband_exporter/state/directory.h"
#include "infiniband_exporter/state/link_records.h"
#include "infiniband_exporter/state/rows.h"

namespace ibx::state {

struct QueuedEvent {
  std::uint64_t number = 0;
  Time queued_at{};
  Event event{};
};

// What waits to be written, besides the memory.
struct Backlog {
  std::deque<QueuedEvent> events{};
  std::vector<LinkNote> notes{};
  std::vector<ObservationPeriod> observations{};  // This process's own. The last may still grow.
};

// The archive's work on the disk. Any call may block for as long as the disk does. Not thread-safe.
class StateFiles {
 public:
  StateFiles(const ArchiveOptions& options, const Clock& clock)
      : options_(options), clock_(clock), directory_(options.directory) {}

  struct Loaded {
    Memory memory{};
    std::string fabric_scope{};  // Empty if no fabric is known yet, and no stored one fits the flags.
    OperatorActions actions{};
  };
  // Without `fabric`, the flags decide which fabric's memory is read.
  tl::expected<Loaded, MemoryTrouble> load(const Topology* fabric, bool with_host);

  struct Written {
    std::vector<std::uint64_t> settled{};  // The events that need not be kept any longer.
    bool is_guest = false;                 // Another process writes one of our scopes.
  };
  // `fabric_scope` is empty until a discovery has confirmed it.
  tl::expected<Written, MemoryTrouble> write(const Memory& memory, const Backlog& backlog,
                                             const std::string& fabric_scope, bool is_last);

  // Damage that has been found, by this process or an earlier one, and that no operator has acknowledged yet.
  std::optional<MemoryTrouble> damage() const;

  void release() { directory_.release(); }

 private:
  template <class Work>
  tl::expected<std::invoke_result_t<Work>, MemoryTrouble> attempt(Work work);
  void settle_role(Database& database);
  std::string choose_fabric_scope(Database& database, const Topology* fabric);
  Written write_owned(const Memory& memory, const Backlog& backlog, const Scopes& wanted, bool is_last);
  bool has_new_observation(const Backlog& backlog) const {
    return !backlog.observations.empty() && backlog.observations.back().from != written_observation_;
  }
  void write_records(Database& database, const World& world, const Backlog& backlog, const Scopes& owned,
                     bool is_checkpoint);
  void set_damaged_rows_aside(const Scopes& owned);

  const ArchiveOptions& options_;
  const Clock& clock_;
  const Time started_at_ = clock_.now();
  Directory directory_;
  bool only_looks_ = false;
  bool may_drop_old_ = false;
  std::string host_scope_;
  Scopes owned_;
  Directory::FileId file_{};
  MemoryWriter rows_;
  LinkSampler sampler_;
  std::optional<WallTime> written_observation_;  // When the latest one began.
  std::vector<std::pair<std::string, std::string>> damaged_rows_;
  std::optional<Time> checkpoint_at_;
};

}  // namespace ibx::state
