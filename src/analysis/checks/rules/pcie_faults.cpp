#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"

// Errors on an adapter's PCIe links, and settings that keep its traffic from its GPUs.
namespace ibx::analysis::checks {
namespace {

struct PcieRise {
  std::vector<std::string> parts{};
  Severity severity = Severity::warning;
  std::string address{};  // Of the first function that counted.
};

// A link corrects a few errors now and then. One a second for minutes is a fault.
void add_pcie_rise(const state::AdapterRecord& adapter, const std::string& address, Duration window, bool stands,
                   PcieRise& found) {
  const double correctable = to_seconds(std::max<Duration>(window, 2min)) / (stands ? 4 : 1);
  const state::NamedTrend& counts = adapter.health.pcie;
  for (std::size_t severity = host::kPcieSeverities.size(); severity-- > 0;) {
    const auto rise = counts.trend.steepest(counts.slot_of(state::name_of_pcie_count(address, severity)), window);
    if (!rise || rise->amount == 0 || (severity == 0 && rise->per_window(window) < correctable)) continue;
    if (severity + 1 == host::kPcieSeverities.size()) found.severity = Severity::critical;
    if (found.address.empty()) found.address = address;
    found.parts.push_back(fmt::format("{} {} PCIe {} in {}{}", rise->amount, host::kPcieSeverities[severity],
                                      rise->amount == 1 ? "error" : "errors", format_duration(rise->over),
                                      address == adapter.pci_address ? "" : " at the bridge " + address));
  }
}

bool has_guests(const state::HostRecord& host) {
  return std::ranges::any_of(host.bare_functions,
                             [](const host::BareFunction& function) { return function.is_given_to_guest; });
}

}  // namespace

void pcie_errors(const CheckContext& context, CheckResult& result) {
  std::set<std::string> judged;  // Adapters on one switch share bridges, whose errors are one finding.
  for (const state::AdapterRecord& adapter : context.world.host->adapters) {
    const state::Trend& trend = adapter.health.pcie.trend;
    if (!adapter.device || !adapter.is_needed() || trend.present == 0) continue;
    result.skip = kNeedsTwoReadings;
    if (trend.compared == 0) continue;
    const Place place{.device = adapter.name};
    if (trend.compared == trend.present) result.examined(place.key());
    std::vector<std::string> addresses{adapter.pci_address};
    for (const host::PcieBridge& bridge : adapter.device->bridges) addresses.push_back(bridge.address);
    PcieRise found;
    for (const std::string& address : addresses) {
      if (judged.insert(address).second)
        add_pcie_rise(adapter, address, context.world.watch.window, result.standing_at(place.key()) != nullptr, found);
    }
    if (!found.parts.empty())
      result.fault(place, join_some(found.parts, 3), found.severity).command =
          "lspci -vv -s " + shell_word(found.address);
  }
}

void gpudirect_blocked(const CheckContext& context, CheckResult& result) {
  bool has_reported_iommu = false;
  for (const state::AdapterRecord& adapter : context.world.host->adapters) {
    if (!adapter.device || !adapter.is_needed()) continue;
    const Place place{.device = adapter.name};
    const std::optional<host::GpuPath>& path = adapter.device->gpu_path;
    if (!path) {
      result.end(place.key(), EndReason::retired);
    } else if (path->may_need_acs == true || has_guests(*context.world.host)) {
      result.end(place.key(), EndReason::retired);
      result.skip = {.reason = "this host is a guest, has guests or is not x86, and may need ACS"};
    } else if (!path->may_need_acs || (!path->is_known && path->redirecting.empty())) {
      result.skip = {.reason = "it takes CAP_SYS_ADMIN and all of /proc to judge the PCIe switches' ACS"};
    } else if (!path->redirecting.empty()) {
      std::vector<std::string> commands;
      for (const std::string& bridge : path->redirecting)
        commands.push_back(fmt::format("setpci -s {} ECAP_ACS+0x6.w=0000:000c", shell_word(bridge)));
      result
          .fault(place, fmt::format("ACS at {} sends its traffic with the GPU {} through the CPU",
                                    join_some(path->redirecting, 3), join_some(path->gpus, 2)))
          .command = join(commands, "; ");
    } else {
      result.examined(place.key());
      if (path->is_translated && !std::exchange(has_reported_iommu, true))
        result.fault(place, "the IOMMU translates its addresses, which can slow GPUDirect; iommu=pt turns that off",
                     Severity::info);
    }
  }
}

}  // namespace ibx::analysis::checks
