#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/drivers.h"

// Whether this host has its adapters and ports.
namespace ibx::analysis::checks {
namespace {

template <class Judge>
void for_each_port_with_state(const CheckContext& context, CheckResult& result, Judge judge) {
  for (const LocalEnd& end : context.local_ports) {
    if (!end.port.state) continue;
    result.judged();
    if (end.port.state == host::Port::kActive) result.examined(end.place().key());
    if (end.record.is_needed)
      result.end(end.place().key(), EndReason::superseded);  // By its sibling, if not found again.
    if (end.record.is_needed) judge(end);
  }
}

std::string describe_physical_state(const host::Port& port) {
  constexpr std::array<std::string_view, 8> kNames{"",         "Sleep",  "Polling",    "Disabled",
                                                   "Training", "LinkUp", "Recovering", "Phy Test"};
  const std::string_view name =
      port.physical_state.value_or(0) < kNames.size() ? kNames[port.physical_state.value_or(0)] : "";
  return name.empty() ? "" : fmt::format(" ({})", name);
}

std::string why_down(const CheckContext& context, const Place& place) {
  const std::string reason = context.world.describe_down_reason(place, Time::max());
  return reason.empty() ? "" : ": " + reason;
}

std::string describe_function(const host::BareFunction& function) {
  return function.driver.empty() ? "has no driver"
                                 : fmt::format("has the driver {}, but no RDMA device", function.driver);
}

// Most Ethernet functions are not meant to have an RDMA device, and on the others it can be switched off.
bool should_have_device(const host::BareFunction& function, const CheckContext& context) {
  if (function.is_virtual || function.is_given_away) return false;
  const auto is_only_for_rdma = [&](const host::Driver& driver) {
    return !driver.rdma_only_models.empty() && function.model.starts_with(driver.rdma_only_models);
  };
  return function.is_infiniband || std::ranges::any_of(host::all_drivers(), is_only_for_rdma) ||
         (function.driver.empty() && std::ranges::any_of(context.local_ports, [&](const LocalEnd& end) {
            return end.record.is_needed && end.port.is_ethernet() && !function.model.empty() &&
                   end.device.pci_model == function.model;
          }));
}

}  // namespace

void adapter_missing(const CheckContext& context, CheckResult& result) {
  const state::HostRecord& host = *context.world.host;
  std::map<std::string_view, const host::BareFunction*> functions;
  for (const host::BareFunction& function : host.bare_functions) functions[function.address] = &function;
  for (const state::AdapterRecord& adapter : host.adapters) {
    if (adapter.device) {
      result.examined({.device = adapter.name});
      result.examined({.device = adapter.pci_address});
    }
    const auto function = functions.extract(adapter.pci_address);
    if (!adapter.is_missing) continue;
    const bool has_other_address = !adapter.pci_address.empty() && adapter.pci_address != adapter.name;
    result.fault({.device = adapter.name}, function            ? fmt::format("is gone, and {} {}", adapter.pci_address,
                                                                             describe_function(*function.mapped()))
                                           : has_other_address ? "is gone from " + adapter.pci_address
                                                               : "is gone");
  }
  for (const auto& [address, function] : functions) {
    if (should_have_device(*function, context))
      result.fault({.device = function->address}, describe_function(*function));
  }
}

void adapter_unusable(const CheckContext& context, CheckResult& result) {
  for (const state::AdapterRecord& adapter : context.world.host->adapters) {
    if (!adapter.device) continue;
    const host::Device& device = *adapter.device;
    result.judged();
    if (!device.ports.empty() && (adapter.has_verbs == true || device.pci_model.empty()))
      result.examined({.device = adapter.name});
    if (device.ports.empty()) {
      if (adapter.is_needed() ||
          (adapter.ports.empty() && device.is_virtual_function != true && !device.manages_nvswitches))
        result.fault({.device = adapter.name}, "has no ports");
    } else if (adapter.has_verbs == false && adapter.is_needed() && !device.pci_model.empty()) {
      result.fault({.device = adapter.name}, "has no verbs device");
    }
  }
}

void ports_missing(const CheckContext& context, CheckResult& result) {
  const Options& options = context.options;
  const Place place{.is_whole_host = true};
  // In a container all that there is are virtual functions.
  const bool has_vital =
      std::ranges::any_of(context.local_ports, [](const LocalEnd& end) { return end.record.is_needed; });
  bool lacks_readings = !context.world.host->hanging.empty() || !context.world.host->late.empty();
  unsigned good = 0;
  std::vector<std::string> slow;
  for (const LocalEnd& end : context.local_ports) {
    if (has_vital ? !end.record.is_needed : end.device.is_virtual_function != true) continue;
    lacks_readings = lacks_readings || !end.port.state;
    if (end.port.state != host::Port::kActive) continue;
    const double rate = end.port.usable_bytes_per_second().value_or(0);
    if (rate >= options.expected_bytes_per_second.value_or(0)) {
      ++good;
    } else {
      slow.push_back(fmt::format("{} at {}", end.device.name, rate > 0 ? host::format_rate(rate) : "an unknown rate"));
    }
  }
  const std::size_t expected = options.expected_ports.value_or(std::max<std::size_t>(good + slow.size(), 1));
  if (good >= expected) {
    result.examined(place.key());
  } else if (!lacks_readings) {
    result.fault(place, fmt::format("{} of {}{}{}", good, counted(expected, "port", "ports"),
                                    options.expected_bytes_per_second
                                        ? " at " + host::format_rate(*options.expected_bytes_per_second)
                                        : "",
                                    slow.empty() ? "" : fmt::format(" ({})", join_some(slow, 2))));
  }
}

void port_initializing(const CheckContext& context, CheckResult& result) {
  for_each_port_with_state(context, result, [&](const LocalEnd& end) {
    if (end.port.state == host::Port::kInitializing || end.port.state == host::Port::kArmed)
      result.fault(end.place(), "has a link, but no subnet manager has made it active");
  });
}

void port_down(const CheckContext& context, CheckResult& result) {
  for_each_port_with_state(context, result, [&](const LocalEnd& end) {
    const std::string detail = describe_physical_state(end.port) + why_down(context, end.place());
    if (end.record.never_came_up) {
      result.fault(end.place(), "is down from the start, unlike the other GPUs' adapters" + detail, Severity::warning);
    } else if (end.port.state == host::Port::kDown) {
      result.fault(end.place(), "is down" + detail);
    }
    if (end.port.state < host::Port::kDown || end.port.state > host::Port::kActive)
      result.fault(end.place(), fmt::format("is not active (state {})", *end.port.state));
  });
}

}  // namespace ibx::analysis::checks
