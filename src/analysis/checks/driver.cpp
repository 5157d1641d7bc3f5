#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/base/text.h"

// Faults that an adapter's driver or firmware reports.
namespace ibx::analysis::checks {
namespace {

using host::KernelEvent;

// No line tells when these faults are over. A node check that runs every few minutes must not miss them.
constexpr Duration kLesserFaultLife = 1h;

void judge_kernel_log(const state::AdapterRecord& adapter, Time now, CheckResult& result) {
  for (const KernelEvent event : {KernelEvent::fatal, KernelEvent::reset, KernelEvent::degraded,
                                  KernelEvent::module_error, KernelEvent::transmit_timeout}) {
    const state::AdapterHealth::Logged* lines = adapter.health.find_open(event);
    if (lines == nullptr) continue;
    // The driver mends one timeout by itself.
    const auto since = event == KernelEvent::transmit_timeout ? lines->time_before : lines->time;
    if (event != KernelEvent::fatal && (!since || now - *since >= kLesserFaultLife)) continue;
    result
        .fault({.device = adapter.name}, fmt::format("its driver logged \"{}\"", lines->text),
               event == KernelEvent::fatal ? Severity::critical : Severity::warning)
        .command = "dmesg | grep -F " + shell_word(adapter.pci_address.empty() ? adapter.name : adapter.pci_address);
  }
}

void judge_reporters(const state::AdapterRecord& adapter, Time now, CheckResult& result) {
  for (const auto& [name, reporter] : adapter.health.reporters) {
    // Nothing takes mlx5's `fw` out of its error state, so that alone can be months old.
    const bool is_history = name == "fw" && (!reporter.rose_at || now - *reporter.rose_at >= kLesserFaultLife);
    if (!reporter.is_in_error || is_history) continue;
    result
        .fault({.device = adapter.name},
               fmt::format("its health reporter {} has counted {}, and has not recovered", name,
                           counted(reporter.errors, "error", "errors")),
               name == "fw_fatal" ? Severity::critical : Severity::warning)
        .command = "devlink health show";
  }
}

}  // namespace

void adapter_fault(const Scene& scene, CheckResult& result) {
  const state::HostRecord& host = *scene.world.host;
  const std::string no_log =
      host.kernel_log_error ? fmt::format("the kernel log is not read ({})", host.kernel_log_error->message) : "";
  if (!no_log.empty()) result.left_out.push_back(no_log);
  if (host.kernel_log_overflowed_at && scene.world.time - *host.kernel_log_overflowed_at < kLesserFaultLife)
    result.left_out.emplace_back("the kernel has overwritten some lines of its log before they were read");
  for (const state::AdapterRecord& adapter : host.adapters) {
    if (!adapter.is_vital() || (!adapter.device && !adapter.is_missing && !host.is_unread(adapter.name))) continue;
    if (!no_log.empty()) result.skip = {.reason = "no adapter has health reporters, and " + no_log};
    // The record has all that was ever read in this boot, so a fault ends only by what it says.
    result.end({.device = adapter.name}, EndReason::repaired);
    if (no_log.empty() || (adapter.device && adapter.device->reporters)) result.judged();
    judge_kernel_log(adapter, scene.world.time, result);
    judge_reporters(adapter, scene.world.time, result);
  }
}

}  // namespace ibx::analysis::checks
