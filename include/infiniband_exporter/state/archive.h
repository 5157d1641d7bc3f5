#pragma once

#include <memory>

#include "infiniband_exporter/state/rows.h"

namespace ibx::state {

struct ArchiveOptions {
  std::string directory{};  // Empty: nothing outlives the process.
  Duration retention = 2160h;
  Scopes scopes{};
};

// Keeps a Memory and the events in the state directory. Only a thread of its own writes there, so no caller waits for
// the disk for more than a moment. Of the processes that watch a scope, one writes it and the others only read.
// Thread-safe.
class Archive {
 public:
  Archive(ArchiveOptions options, const Clock& clock);
  ~Archive();  // Writes a checkpoint, and waits a short while for that.

  // What the directory held at the start. Empty if it cannot be read in time. Call once.
  Memory recall();

  // Returns at once.
  void keep(Memory memory, const std::vector<Event>& events);

  // While the directory can be written, only events that are safely in it are returned.
  Result<EventList> events(const EventQuery& query);
  Result<std::vector<Place>> devices_of_events();

  // None without a directory.
  std::optional<bool> is_healthy() const;

 private:
  class Writer;

  std::shared_ptr<Writer> writer_;  // Shared with its thread, which a disk that hangs can keep beyond our life.
};

// Runs `read` on the directory's database, whoever else has it open.
Result<> read_directory(const std::string& directory, const std::function<void(Database&)>& read);

}  // namespace ibx::state
