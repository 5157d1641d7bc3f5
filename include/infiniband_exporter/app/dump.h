#pragma once

#include "infiniband_exporter/analysis/verdict/snapshot.h"
#include "infiniband_exporter/app/inputs.h"
#include "infiniband_exporter/state/store.h"

// Runs the exporter on --fabric.dump. Everything past the backend and the sources is as with a real fabric.
namespace ibx::app {

// Stands still at the moment of the dump. So nothing in it grows stale, and no rise leaves its window.
class DumpClock final : public Clock {
 public:
  explicit DumpClock(WallTime moment) : offset_(moment.time_since_epoch() - start_.time_since_epoch()) {}

  Time now() const override { return start_ + Duration(ticks_++); }  // Readings must still be in order.
  Duration unix_offset() const override { return offset_; }
  void advance(Duration by) { ticks_ += by.count(); }

 private:
  const Time start_ = Time(24h * 365);
  const Duration offset_;
  mutable std::atomic<Duration::rep> ticks_ = 0;
};

// Reads the dump into the configuration, and switches on the collectors for which it has something.
Result<> load_dump_into(Config& config);
sources::Backend make_dump_backend(const Config& config);

// What a sweep of these groups would have read.
DeviceReading reading_in(const FabricDump& dump, DeviceIndex device, GroupSet groups);
// What the background sources would have read.
void take_readings(const FabricDump& dump, const Interests& interests, Time now, state::Store& store);

struct DumpComparison {
  DumpInfo older{};
  DumpInfo newer{};
  std::vector<Event> changes{};
  analysis::Snapshot after{};
};

// The newer one is the configuration's.
Result<DumpComparison> compare_dumps(const std::string& older_path, Config config);

}  // namespace ibx::app
