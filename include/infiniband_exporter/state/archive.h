#pragma once

#include <memory>
#include <optional>
#include <string>

#include "infiniband_exporter/state/database.h"
#include "infiniband_exporter/state/fabric_scopes.h"
#include "infiniband_exporter/state/host_scopes.h"
#include "infiniband_exporter/state/link_values.h"
#include "infiniband_exporter/state/memory.h"

namespace ibx::state {

// The daemon, runonce, and a command with --state.write.
inline constexpr std::string_view kDeclaredWriter = "declared";

struct ArchiveOptions {
  std::string directory{};  // Empty: nothing outlives the process.
  Duration retention = 2160h;
  std::optional<FabricChoice> fabric{};  // None if no fabric is watched.
  std::optional<HostChoice> host{};      // None if this host is not watched.
  // Who this process is, as a writer. None: it only looks. A `check` gives its flags, and writes only a directory that
  // no writer with another name has written.
  std::optional<std::string> writer = std::string(kDeclaredWriter);
  bool is_daemon = false;
  Duration timeout = 2500ms;  // With the disk: at the start, at the end, and for events that are on their way.
};

// Keeps a Memory and the events in the state directory. Only a thread of its own touches the disk, so no caller waits
// longer than its timeout. Of the processes that watch a scope, one writes it and the others only read. Nothing is
// written before the stored memory has been read, which is tried until it works. Thread-safe.
class Archive {
 public:
  struct News {
    std::optional<LoadedMemory> loaded{};  // Each is handed out once.
    std::optional<MemoryTrouble> trouble{};
    std::optional<OperatorActions> actions{};  // All of them, when they have changed.
  };

  // Waits for the first attempt to read the directory.
  Archive(ArchiveOptions options, const Clock& clock);
  ~Archive();

  // These two return at once.
  News news();
  void keep(Memory memory, const std::vector<Event>& events, std::vector<LinkNote> notes);

  // This one waits for the disk, on the caller's thread. The change then comes as news.
  Result<> change_actions(const ActionChange& change);

  // Call it with the first topology that is discovered. False if what was recalled so far is not of that fabric. The
  // right memory is then read, and comes as news.
  bool confirm_fabric(const Topology& discovered);
  // Waits until the thread has done all that it can do for now.
  void flush();
  // Writes a checkpoint, and waits for that. What is kept after this is lost.
  void finish();

  // While the directory can be written, only events that are safely in it are returned.
  Result<EventList> events(EventQuery query, bool own_fabric_only);
  Result<std::vector<Place>> devices_of_events();
  // Runs `reader` once what is on its way has been written. Fails without a directory.
  Result<> read(const std::function<void(Database&)>& reader);

  // None without a directory.
  std::optional<bool> is_healthy() const;

 private:
  class Worker;
  std::shared_ptr<Worker> worker_;  // Shared with its thread, which a disk that hangs can keep beyond our life.
};

// Runs `read` on the directory's database, whoever else has it open.
Result<> read_directory(const std::string& directory, const Clock& clock, const std::function<void(Database&)>& read);

}  // namespace ibx::state
