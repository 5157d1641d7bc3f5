#pragma once

#include <optional>
#include <string>

#include "infiniband_exporter/base/time.h"

namespace ibx::state {

// Dates what is in a state directory. It starts at Unix time, and from then on does not follow the system's clock when
// that is set. So a wrong date neither ages nor erases what is remembered.
//
// Within one boot it runs with the kernel's steady clock. Across a reboot only the date can tell how long the host was
// off, and it is believed for kLongestOutage at most.
class StoredClock final : public Clock {
 public:
  static constexpr Duration kLongestOutage = 12h;

  // The three clocks at one moment, in nanoseconds.
  struct Mark {
    std::string boot_id{};
    Duration::rep steady = 0;
    Duration::rep stored = 0;
    Duration::rep wall = 0;
    std::uint64_t process =
        0;  // Where the boot's id is hidden, as by ProcSubset=pid, a process still knows its own marks.
  };

  // `last` is from when the directory was last written, and absent for a new one.
  StoredClock(const Clock& real, const std::optional<Mark>& last);

  Time now() const override { return real_.now(); }
  Duration unix_offset() const override { return offset_; }
  Mark mark() const;

 private:
  const Clock& real_;
  Duration offset_;
};

inline auto fields(StoredClock::Mark& mark) {
  auto& [boot_id, steady, stored, wall, process] = mark;
  return std::tie(boot_id, steady, stored, wall, process);
}

}  // namespace ibx::state
