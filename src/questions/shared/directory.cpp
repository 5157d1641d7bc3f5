#include "infiniband_exporter/questions/directory.h"

#include <unistd.h>

#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/archive.h"
#include "infiniband_exporter/state/directory.h"
#include "infiniband_exporter/state/rows.h"

namespace ibx::app {

Result<analysis::RecordSource> open_directory(const Config& config, bool with_worlds) {
  const std::string& directory = config.state_directory;
  if (directory.empty()) {
    return fail("{} needs --url, such as http://localhost:9315, or --state.directory; --config.file can hold either",
                config.command);
  }
  if (::access(directory.c_str(), X_OK) != 0) return fail("cannot read {}: {}", directory, errno_text(errno));
  analysis::RecordSource past;
  past.read = [directory](const auto& reader) { return state::read_directory(directory, system_clock(), reader); };
  past.events = [directory, read = past.read](const state::EventQuery& query) {
    state::EventList list;
    return read([&](state::Database& database) { list = database.events(query); }).map([&] {
      // A process that is still at work writes down its observation period only every few minutes.
      const WallTime now = system_clock().wall(system_clock().now());
      const auto latest = std::ranges::max_element(list.observations, {}, &state::ObservationPeriod::to);
      if (latest != list.observations.end() && now - latest->to < state::ObservationPeriod::kLongestPause &&
          state::Directory(directory).is_claimed_by_another_process())
        latest->to = now;
      return std::move(list);
    });
  };
  past.past_devices = [read = past.read] {
    std::vector<Place> devices;
    return read([&](state::Database& database) { devices = database.devices_of_events(); }).map([&] {
      return std::move(devices);
    });
  };
  past.confirm_job = [slurm = config.slurm](const std::string& id) {
    return sources::find_job(slurm, id).map([](const sources::PastJob& /*job*/) {});
  };
  if (!with_worlds) return past;
  const auto read = past.read([&](state::Database& database) { past.worlds = read_worlds(database); });
  std::erase_if(past.worlds, [&](const auto& world) {
    if (!world->topology) return false;
    const LocalPort& port = world->topology->local_port;
    const BackendOptions& named = config.backend;
    return (!named.device.empty() && named.device != port.device) || (named.port != 0 && named.port != port.number);
  });
  return read.map([&] { return past; });
}

}  // namespace ibx::app
