#pragma once

#include <map>
#include <vector>

#include "infiniband_exporter/model/event.h"

namespace ibx::app {

// Gives each event a line of the log. When a rack loses power, a few get one and the rest are counted in one more.
// Not thread-safe.
class EventLog {
 public:
  void write(const std::vector<Event>& events, Time now);

 private:
  Time paid_until_{};  // Each line costs some time, and so much may be owed.
  Time summed_up_at_{};
  std::map<std::string, std::size_t> unlogged_;  // By type.
};

}  // namespace ibx::app
