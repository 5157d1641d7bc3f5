#pragma once

#include "infiniband_exporter/app/inputs.h"

// Runs the exporter on --fabric.dump. Everything past the backend and the sources is as with a real fabric.
namespace ibx::app {

// Stands still at the moment of the dump. So nothing in it grows stale, and no rise leaves its window.
class DumpClock final : public Clock {
 public:
  explicit DumpClock(WallTime moment) : offset_(moment.time_since_epoch() - start_.time_since_epoch()) {}

  Time now() const override { return start_ + Duration(ticks_++); }  // Readings must still be in order.
  Duration unix_offset() const override { return offset_; }

 private:
  const Time start_ = Time(24h * 365);
  const Duration offset_;
  mutable std::atomic<Duration::rep> ticks_ = 0;
};

// Reads the dump into the configuration, and switches on the collectors for which it has something.
Result<> load_dump_into(Config& config);
sources::Backend make_dump_backend(const Config& config);

}  // namespace ibx::app
