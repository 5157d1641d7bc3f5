#pragma once

#include <atomic>
#include <string>

#include "infiniband_exporter/base/time.h"

// The exporter's own host in the simulation: its clocks and its disk.
namespace ibx::simulation {

class MachineClock final : public Clock {
 public:
  Time now() const override { return Time(Duration(uptime_++)); }  // No two readings have the same time.
  Duration unix_offset() const override { return Duration(booted_at_ + error_); }
  std::string boot_id() const override { return std::to_string(booted_at_); }

  void advance(Duration duration) { uptime_ += duration.count(); }
  void set_error(Duration error) { error_ = error.count(); }
  // The steady clock starts again, and the date goes on.
  void reboot() { booted_at_ += uptime_.exchange(Duration(1min).count()); }

 private:
  mutable std::atomic<Duration::rep> uptime_ = Duration(1000h).count();
  std::atomic<Duration::rep> booted_at_ = Duration(490'000h).count();
  std::atomic<Duration::rep> error_ = 0;
};

enum class Disk : std::uint8_t { healthy, busy, full };

// Holds for every SQLite file of this process. From the first call on SQLite neither sleeps nor syncs.
void set_disk(Disk state);

}  // namespace ibx::simulation
