#pragma once

#include <functional>

#include "infiniband_exporter/diagnosis/diagnose.h"

// The parts of diagnose().
namespace ibx::diagnosis {

inline const std::string kNeedsTwoReadings = "it takes two readings";

struct End {
  fabric::DeviceIndex index = 0;
  const fabric::Device* device = nullptr;
  const fabric::Port* port = nullptr;
};

// A cable. `near` is where it is filed: its switch port, or of two, the one with the lower GUID.
struct Link {
  End near;
  End far;

  Link seen_from_far_end() const { return {far, near}; }
  Place place() const;
};

std::vector<Link> links_of(const fabric::Topology& topology);
Place place_of(const fabric::Identity& device);
Place place_of(const fabric::Identity& device, std::uint8_t port, const std::string& peer);

struct FabricCase {
  const fabric::FabricReading& reading;
  const fabric::Topology& topology;
  const std::vector<Link> links;
  const History* history;
  const Options& options;

  // By the newest word from either end.
  bool is_down(const Link& link) const;

  // It does not answer, or gives no port's error counters.
  bool is_silent(fabric::DeviceIndex index) const;
};

void check_subnet_managers(const FabricCase& fabric, Report& report);
void check_addresses(const FabricCase& fabric, Report& report);
void check_presence(const FabricCase& fabric, Report& report);
void check_link_rates(const FabricCase& fabric, Report& report);
void check_link_counters(const FabricCase& fabric, Report& report);
void check_cabling(const FabricCase& fabric, const fabric::Topology& expected, Report& report);

struct HostCase {
  const host::HostReading& reading;
  const History* history;
  const Options& options;
  std::function<bool(const host::Port&)> is_on_watched_fabric;  // Its link is filed under its switch port.

  // The rise of a value of a local port, by the rules of PortTrend::rise.
  using Value = std::function<std::optional<std::uint64_t>(const host::Port&)>;
  std::optional<Rise> rise(const host::Device& device, const host::Port& port, const Value& value) const;
  std::optional<Rise> rise(const host::Device& device, const host::Port& port, host::Counters host::Port::* table,
                           std::string_view name) const;
};

Place place_of(const host::Device& device, const host::Port& port);

void check_adapters(const HostCase& host, Report& report);
void check_roce(const HostCase& host, Report& report);

// Several counters that rose, for one finding.
struct Tally {
  Rise total;
  std::vector<std::string> parts;
  bool measured = false;

  void add(std::string_view name, const std::optional<Rise>& rise);
  std::string describe() const;  // "SymbolErrorCounter +40, PortRcvErrors +2 in 5m"
};

std::string describe_link_downs(const Rise& downs);

}  // namespace ibx::diagnosis
