#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "infiniband_exporter/fabric/reading.h"
#include "infiniband_exporter/host/reading.h"

namespace ibx::diagnosis {

// Signs of a bad cable, at the end that receives them.
inline constexpr std::array kPhysicalErrors{
    fabric::counter_id("port_symbol_error_total"), fabric::counter_id("port_receive_errors_total"),
    fabric::counter_id("port_link_error_recovery_total"), fabric::counter_id("port_local_link_integrity_errors_total"),
    fabric::counter_id("port_fec_uncorrectable_blocks_total")};

// The counters of a sweep that later ones are compared with. Far smaller than the sweep, and free of its topology.
class Snapshot {
 public:
  static constexpr std::array kKept{kPhysicalErrors[0],    kPhysicalErrors[1],    kPhysicalErrors[2],
                                    kPhysicalErrors[3],    kPhysicalErrors[4],    fabric::kLinkDowned,
                                    fabric::kTransmitData, fabric::kTransmitWait, fabric::kTransmitDiscards};

  struct Port {
    fabric::Guid guid = 0;
    std::uint8_t number = 0;
    std::uint16_t present = 0;  // By position in kKept, as are the values.
    std::array<std::uint64_t, kKept.size()> values{};

    std::optional<std::uint64_t> get(fabric::CounterId id) const;
  };

  explicit Snapshot(const fabric::FabricReading& reading);

  const Port* find(fabric::Guid guid, std::uint8_t number) const;
  bool empty() const { return ports_.empty(); }

  const Time time;

 private:
  std::vector<Port> ports_;  // By GUID and number.
};

// What was read before, oldest first. It reaches back one window and a little more, in a handful of entries.
struct History {
  std::vector<std::shared_ptr<const Snapshot>> fabric;
  std::vector<std::shared_ptr<const host::HostReading>> host;
  std::map<std::pair<std::string, unsigned>, Time> active_ports;  // When each local port was last seen active.

  void record(const fabric::FabricReading& reading, Duration window);
  void record(const std::shared_ptr<const host::HostReading>& reading, Duration window, Duration forget_after);
};

// A counter's rise over some time.
struct Rise {
  std::uint64_t amount = 0;
  Duration over{};

  double per_second() const { return over > Duration::zero() ? static_cast<double>(amount) / to_seconds(over) : 0; }

  // A threshold is a count in one window, so it grows for a longer time and stays as it is for a shorter one.
  bool reaches(std::uint64_t threshold, Duration window) const;
};

// Compares a fabric port's counters with earlier ones.
class PortTrend {
 public:
  enum class Span : std::uint8_t { window, latest };

  PortTrend(const History& history, const fabric::FabricReading& reading, fabric::DeviceIndex device, std::uint8_t port,
            Span span = Span::window);

  // None without two values to compare. A counter that fell was reset, and is compared from after that.
  std::optional<Rise> rise(fabric::CounterId id) const;

  // Its traffic counter fell, as when a host reboots.
  bool was_reset() const;

  // Leaves out what came before the link last went down: training makes errors and discards of its own.
  PortTrend since_link_came_up() const;

 private:
  static constexpr std::size_t kMostBaselines = 8;

  const fabric::PortReading* now_;
  std::array<std::pair<const Snapshot::Port*, Duration>, kMostBaselines> baselines_{};
  std::size_t count_ = 0;
};

}  // namespace ibx::diagnosis
