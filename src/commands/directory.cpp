#include "infiniband_exporter/commands/directory.h"

#include <unistd.h>

#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/archive.h"
#include "infiniband_exporter/state/directory.h"
#include "infiniband_exporter/state/rows.h"

namespace ibx::app {

Result<api::Past> open_directory(const Config& config, bool with_worlds) {
  const std::string& directory = config.state_directory;
  if (directory.empty()) {
    return fail(
        "{} needs --url, such as http://localhost:9315, or --state.directory, which for the service is "
        "/var/lib/infiniband_exporter",
        config.command);
  }
  if (::access(directory.c_str(), X_OK) != 0) return fail("cannot read {}: {}", directory, errno_text(errno));
  api::Past past;
  past.read = [directory](const auto& reader) { return state::read_directory(directory, system_clock(), reader); };
  past.events = [directory, read = past.read](const state::EventQuery& query) {
    state::EventList list;
    return read([&](state::Database& database) { list = database.events(query); }).map([&] {
      // A process that is still at work writes down its vigil only every few minutes.
      const WallTime now = system_clock().wall(system_clock().now());
      const auto latest = std::ranges::max_element(list.vigils, {}, &state::Vigil::to);
      if (latest != list.vigils.end() && now - latest->to < state::Vigil::kLongestPause &&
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
  if (!with_worlds) return past;
  return past.read([&](state::Database& database) { past.worlds = read_worlds(database); }).map([&] { return past; });
}

std::string local_time_at(const api::Json& object, const char* key) {
  const auto time = parse_moment(object.at(key).get<std::string>(), {});
  return time ? format_local(*time) : "?";
}

std::string describe_gaps(const api::Json& answer) {
  constexpr std::size_t kMostShown = 5;
  if (!answer.contains("gaps")) return "";
  if (answer.at("watched_since").is_null()) return "It is not known when an exporter was watching.\n";
  const api::Json& gaps = answer.at("gaps");
  std::string text = gaps.size() > kMostShown
                         ? fmt::format("Nobody was watching at {} earlier times, too.\n", gaps.size() - kMostShown)
                         : "";
  for (std::size_t index = gaps.size() - std::min(gaps.size(), kMostShown); index < gaps.size(); ++index)
    text += fmt::format("Nobody was watching from {} to {}.\n", local_time_at(gaps.at(index), "from"),
                        local_time_at(gaps.at(index), "to"));
  return text;
}

}  // namespace ibx::app
