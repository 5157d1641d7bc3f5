#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/drivers.h"

// Faults that an adapter's driver or firmware reports.
namespace ibx::analysis::checks {
namespace {

using host::KernelEvent;

// No line tells when these faults are over. A node check that runs every few minutes must not miss them.
constexpr Duration kLesserFaultLife = 1h;

void judge_kernel_log(const state::AdapterRecord& adapter, Time now, CheckResult& result) {
  for (const KernelEvent event : {KernelEvent::fatal, KernelEvent::command_timeout, KernelEvent::reset,
                                  KernelEvent::degraded, KernelEvent::module_error, KernelEvent::transmit_timeout}) {
    const state::AdapterHealth::Logged* lines = adapter.health.find_open(event);
    if (lines == nullptr) continue;
    // The driver repairs one timeout by itself.
    const auto since = event == KernelEvent::transmit_timeout ? lines->time_before : lines->time;
    const bool is_fatal = event == KernelEvent::fatal || event == KernelEvent::command_timeout;
    if (!is_fatal && (!since || now - *since >= kLesserFaultLife)) continue;
    result
        .fault({.device = adapter.name}, fmt::format("its driver logged \"{}\"", lines->text),
               is_fatal ? Severity::critical : Severity::warning)
        .command = "dmesg | grep -F " + shell_word(adapter.pci_address.empty() ? adapter.name : adapter.pci_address);
  }
}

// What an earlier release has stored does not name the driver.
const host::ReporterRule* rule_of(const state::AdapterRecord& adapter, std::string_view reporter) {
  for (const host::Driver& driver :
       adapter.driver.empty() ? host::all_drivers() : std::span(&host::driver_named(adapter.driver), 1)) {
    const auto rule = std::ranges::find(driver.reporters, reporter, &host::ReporterRule::name);
    if (rule != driver.reporters.end()) return &*rule;
  }
  return nullptr;
}

void judge_fatal_counter(const state::AdapterRecord& adapter, CheckResult& result) {
  const std::string_view name = host::driver_named(adapter.driver).fatal_counter;
  if (name.empty()) return;
  const auto count = adapter.device ? adapter.device->hw_counters.find(name) : host::Counters::const_iterator();
  if (!adapter.device || count == adapter.device->hw_counters.end()) {
    result.left_out.push_back(fmt::format("{} of {} cannot be read", name, adapter.name));
    result.ends.erase({.device = adapter.name});
    return;
  }
  result.judged();
  if (count->second > 0)
    result.fault(
        {.device = adapter.name},
        fmt::format("a command got no answer ({} is {}), and its driver now refuses all others", name, count->second));
}

void judge_reporters(const state::AdapterRecord& adapter, Time now, CheckResult& result) {
  for (const auto& [name, reporter] : adapter.health.reporters) {
    if (!reporter.is_in_error) continue;
    // Of a reporter that is not known, the state can be as old as the boot, and mean anything.
    const host::ReporterRule* known = rule_of(adapter, name);
    const host::ReporterRule rule = known != nullptr ? *known : host::ReporterRule{name, Severity::info};
    if (rule.never_recovers && (!reporter.rose_at || now - *reporter.rose_at >= kLesserFaultLife)) continue;
    result
        .fault({.device = adapter.name},
               fmt::format("its health reporter {} has counted {}, and has not recovered", name,
                           counted(reporter.errors, "error", "errors")),
               rule.severity)
        .command = "devlink health show";
  }
}

}  // namespace

void adapter_fault(const CheckContext& context, CheckResult& result) {
  const state::HostRecord& host = *context.world.host;
  const std::string no_log =
      host.kernel_log_error ? fmt::format("the kernel log is not read ({})", host.kernel_log_error->message) : "";
  if (!no_log.empty()) result.left_out.push_back(no_log);
  if (host.kernel_log_overflowed_at && context.world.time - *host.kernel_log_overflowed_at < kLesserFaultLife)
    result.left_out.emplace_back("the kernel has overwritten some lines of its log before they were read");
  std::set<std::string> unknown_drivers;
  for (const state::AdapterRecord& adapter : host.adapters) {
    if (!adapter.is_needed() || (!adapter.device && !adapter.is_missing && !host.is_unread(adapter.name))) continue;
    if (!no_log.empty()) result.skip = {.reason = "no adapter has health reporters, and " + no_log};
    // The record has all that was ever read in this boot, so a fault ends only by what it says.
    result.end({.device = adapter.name}, EndReason::repaired);
    const bool knows_lines = adapter.driver.empty() || !host::driver_named(adapter.driver).messages.empty();
    if (!knows_lines) unknown_drivers.insert(adapter.driver);
    if ((no_log.empty() && knows_lines) || (adapter.device && adapter.device->reporters)) result.judged();
    judge_fatal_counter(adapter, result);
    judge_kernel_log(adapter, context.world.time, result);
    judge_reporters(adapter, context.world.time, result);
  }
  for (const std::string& driver : unknown_drivers) {
    result.left_out.push_back(fmt::format("what the driver {} logs at a fault is not known", driver));
    result.skip = {.reason = result.left_out.back()};
  }
}

}  // namespace ibx::analysis::checks
