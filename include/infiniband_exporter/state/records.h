#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <map>
#include <memory>

#include "infiniband_exporter/model/host_counters.h"
#include "infiniband_exporter/model/neighbor.h"
#include "infiniband_exporter/model/reading.h"
#include "infiniband_exporter/state/adapter_health.h"
#include "infiniband_exporter/state/physical.h"
#include "infiniband_exporter/state/trend.h"

// What the store keeps of each device and port.
namespace ibx::state {

// The counters that the checks follow. Their positions are stored, so new ones go last.
inline constexpr std::array kFollowed{counter_id("port_symbol_error_total"),
                                      counter_id("port_receive_errors_total"),
                                      counter_id("port_link_error_recovery_total"),
                                      counter_id("port_local_link_integrity_errors_total"),
                                      counter_id("port_fec_uncorrectable_blocks_total"),
                                      kLinkDowned,
                                      kTransmitData,
                                      kTransmitWait,
                                      kTransmitDiscards,
                                      kReceiveData};

constexpr std::size_t position_of(CounterId id) { return std::ranges::find(kFollowed, id) - kFollowed.begin(); }

// The counters of kErrorSlots and of kDownSlot.
inline constexpr CounterSet kCableFaultCounters = [] {
  CounterSet counters = 0;
  for (std::size_t position = 0; position <= position_of(kLinkDowned); ++position) counters |= bit(kFollowed[position]);
  return counters;
}();

// Signs of a bad cable, at the end that receives them.
inline constexpr Trend::Slots kErrorSlots = Trend::slot(position_of(kLinkDowned)) - 1;
inline constexpr Trend::Slots kSymbolErrorSlot = Trend::slot(position_of(counter_id("port_symbol_error_total")));
inline constexpr Trend::Slots kDownSlot = Trend::slot(position_of(kLinkDowned));
inline constexpr Trend::Slots kDataSlot = Trend::slot(position_of(kTransmitData));
inline constexpr Trend::Slots kReceivedSlot = Trend::slot(position_of(kReceiveData));
inline constexpr Trend::Slots kWaitSlot = Trend::slot(position_of(kTransmitWait));
inline constexpr Trend::Slots kDiscardSlot = Trend::slot(position_of(kTransmitDiscards));

// One end of a link, on a switch or an adapter.
struct PortRecord {
  // An earlier reading of the counters that measure load.
  struct Mark {
    static constexpr std::uint64_t kUnread = ~std::uint64_t{0};

    Time time{};
    std::uint64_t data = kUnread;
    std::uint64_t wait = kUnread;
    std::uint64_t received = kUnread;
  };

  // Returns whether a counter of faults moved, which is worth a write to the disk. Load moves all the time.
  bool record(const PortReading& reading, bool is_down, Time now, Duration window);

  bool has_counters() const { return trend.present != 0; }
  std::optional<std::uint64_t> link_downs() const { return trend.value(position_of(kLinkDowned)); }

  // No check of counters could find anything here, and each has two readings to compare.
  bool is_unchanged() const;
  std::uint64_t errors() const;  // The sum of kErrorSlots.
  // Forgets its errors, link-downs and discards so far.
  void start_afresh();
  // Over the last second or more, if the readings reach back that far.
  std::optional<double> sent_bytes_per_second() const;
  std::optional<double> received_bytes_per_second() const;
  std::optional<double> wait_ticks_per_second() const;

  std::uint8_t number = 0;
  CounterSet saturated = 0;
  Trend trend{};
  bool was_down = false;                 // Since before its latest counters.
  PortState state = PortState::unknown;  // As a sweep last saw it.
  bool state_fits_counters = false;      // It was read together with the latest counters.
  Time state_at{};
  std::array<Mark, 2> marks{};        // Older, newer.
  std::uint32_t downs_before_us = 0;  // The totals at its first reading, until they are reset.
  std::uint32_t errors_before_us = 0;
};

struct DeviceRecord {
  const PortRecord* find_port(std::uint8_t number) const;
  // It did not answer when it was last asked, or gave no port's error counters.
  bool is_silent() const { return contact == Contact::silent || withholds_counters; }

  Guid guid = 0;
  std::vector<PortRecord> ports{};  // By number. They keep their values while the device cannot be read.
  std::uint64_t revision = 0;       // Rises when there is something to store.

  // Of the latest attempt to read it, in this process.
  std::optional<Time> asked_at{};
  Contact contact = Contact::unknown;
  Unanswered unanswered = Unanswered::unexplained;
  bool withholds_counters = false;  // It answers, but gives no port's error counters.
  std::string failure{};
  std::optional<std::uint8_t> tick{};
  // The ports that this attempt read, and of whose counters of faults and of waiting none has moved in the window.
  std::bitset<256> unchanged_ports{};
};

// A cable of one of this host's ports.
struct LocalCableRecord {
  PhysicalRecord physical{};                 // It has one port, which has the number of the adapter's.
  std::optional<host::Neighbor> neighbor{};  // The last that was heard. It outlasts a link that is down.
  Time neighbor_known_at{};
  bool neighbor_is_current = false;
  std::array<std::string, kRegisterSets.size()> failures{};  // Why the latest attempt brought nothing.
};

struct LocalPortRecord {
  Trend::Slots slots_of(host::Meaning meaning) const;  // In `driver`.

  unsigned number = 0;
  PortRecord link{};
  NamedTrend driver{};    // Some of hw_counters/.
  NamedTrend ethernet{};  // Some ethtool statistics, by name_of_statistic().
  std::optional<Time> active_at{};
  std::map<std::string, PortRecord> wires{};  // By interface.
  host::Role role = host::Role::spare;
  bool is_needed = false;  // The host is broken without it: a data port, or a guest's virtual function in that place.
  bool has_carried_rdma = false;
  double best_bytes_per_second = 0;
  Time best_at{};
  bool best_has_expired = false;                     // In the latest reading, which made a lower rate the port's best.
  std::map<std::string, LocalCableRecord> cables{};  // By host::Port::cable_names(). A virtual port has none.
  Guid guid = 0;               // On InfiniBand. It tells which of the fabric's links is this port's.
  bool is_retired = false;     // It was forgotten while it was down, and has had no link since.
  bool never_came_up = false;  // Only the host's layout shows that it is a rail.
};

std::string name_of_statistic(const std::string& netdev, const host::StatisticKey& key);

// One of this host's RDMA devices.
struct AdapterRecord {
  // Empty while the adapter is only remembered.
  std::span<const host::Port> present_ports() const {
    return device ? std::span(device->ports) : std::span<const host::Port>();
  }
  const LocalPortRecord* find_port(unsigned number) const;
  bool is_needed() const { return std::ranges::any_of(ports, &LocalPortRecord::is_needed); }

  std::string name{};
  std::vector<LocalPortRecord> ports{};  // By number.
  Time seen_at{};
  std::shared_ptr<const host::Device> device{};  // Its latest reading. Null if it is gone, or only remembered.
  std::string pci_address{};
  std::string node_guid{};
  std::optional<bool> has_verbs{};
  bool is_missing = false;  // This process has looked for it, and it is gone.
  AdapterHealth health{};
  std::string driver{};
};

}  // namespace ibx::state
