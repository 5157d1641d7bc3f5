#pragma once

#include <array>

#include "infiniband_exporter/collectors/collector.h"
#include "infiniband_exporter/collectors/sweep_prints.h"

// What the `switch` and `hca` collectors have in common.
namespace ibx::collectors {

// How each device's collection went. Every collector that works device by device reports here.
struct StatusFamilies {
  StatusFamilies(metrics::Catalogue& catalogue, std::string_view kind);
  void add(metrics::Batch& batch, std::string_view collector, std::string_view guid, const GroupStatus& status) const;

  const metrics::Family& duration;
  const metrics::Family& error;
  const metrics::Family& timeout;
};

struct DeviceFamilies {
  DeviceFamilies(metrics::Catalogue& catalogue, NodeType node_type);

  NodeType type;
  std::string_view kind;  // "switch" or "hca".
  StatusFamilies status;
  const metrics::Family& info;
  const metrics::Family& up;
  const metrics::Family& uplink;
  const metrics::Family& rate;
  const metrics::Family& raw_rate;
  std::array<const metrics::Family*, kCounters.size()> counters{};
};

// One per counter group.
std::vector<Option> group_options();

class DeviceCollector : public Collector {
 public:
  DeviceCollector(const DeviceFamilies& families, const Settings& settings);

  void declare(state::Parts& needs) const override;
  bool needs_snapshot() const override { return false; }
  Health collect(const Scrape& scrape, metrics::Batch& batch) override;

 protected:
  // A port of a device that this process exports, while its samples are written.
  struct PortRow {
    const Topology& topology;
    const Device& device;
    const Port& port;
    PortState state;
    std::string_view guid;
    std::string_view number;
  };
  using PortWriter = void (*)(const PortRow&, metrics::TextWriter&);
  // A family that follows from the topology and the states of ports.
  struct PortFamily {
    const metrics::Family& family;
    PortWriter write;
  };

  virtual std::vector<PortFamily> port_families() const;
  bool is_lean() const { return is_lean_; }
  bool has_base_metrics() const { return groups_.has(Group::base); }

 private:
  Health add_statuses(const FabricReading& reading, metrics::Batch& batch) const;
  void add_devices(const FabricReading& reading, metrics::Batch& batch) const;
  void stream_ports(const Scrape& scrape, PortFamily ports, metrics::Fingerprint print, metrics::Batch& batch) const;
  void add_counters(const Scrape& scrape, const SweepPrints& prints, metrics::Batch& batch) const;

  const DeviceFamilies& families_;
  GroupSet groups_;
  std::string label_;
  bool is_lean_;
  SweepPrinter printer_;
};

}  // namespace ibx::collectors
