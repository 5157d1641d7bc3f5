#pragma once

#include <array>

#include "infiniband_exporter/collectors/collector.h"

// What the `switch` and `hca` collectors have in common.
namespace ibx::collectors {

// How each device's collection went. Every collector that works device by device reports here.
struct StatusFamilies {
  StatusFamilies(metrics::Catalogue& catalogue, std::string_view kind);
  void add(metrics::Batch& batch, std::string_view collector, std::string_view guid,
           const fabric::GroupStatus& status) const;

  const metrics::Family& duration;
  const metrics::Family& error;
  const metrics::Family& timeout;
};

struct DeviceFamilies {
  DeviceFamilies(metrics::Catalogue& catalogue, fabric::NodeType node_type);

  fabric::NodeType type;
  std::string_view kind;  // "switch" or "hca".
  StatusFamilies status;
  const metrics::Family& info;
  const metrics::Family& up;
  const metrics::Family& uplink;
  const metrics::Family& rate;
  const metrics::Family& raw_rate;
  std::array<const metrics::Family*, fabric::kCounters.size()> counters{};
};

// One per counter group.
std::vector<Option> group_options();

class DeviceCollector : public Collector {
 public:
  DeviceCollector(const DeviceFamilies& families, const Settings& settings);

  void declare(Needs& needs) const override;
  Health collect(const Readings& readings, metrics::Batch& batch) override;

 protected:
  // A port of a device that this process exports, while its samples are written.
  struct PortRow {
    const fabric::Topology& topology;
    const fabric::Device& device;
    const fabric::Port& port;
    fabric::PortState state;
    std::string_view guid;
    std::string_view number;
  };
  using PortWriter = void (*)(const PortRow&, metrics::TextWriter&);

  void stream_ports(const Readings& readings, const metrics::Family& family, PortWriter write,
                    metrics::Batch& batch) const;
  bool has_base_metrics() const { return groups_.has(fabric::Group::base); }

 private:
  Health add_statuses(const fabric::FabricReading& reading, metrics::Batch& batch) const;
  void add_devices(const fabric::FabricReading& reading, metrics::Batch& batch) const;
  void add_links(const Readings& readings, metrics::Batch& batch) const;
  void add_counters(const Readings& readings, metrics::Batch& batch) const;

  const DeviceFamilies& families_;
  fabric::GroupSet groups_;
  std::string label_;
};

}  // namespace ibx::collectors
