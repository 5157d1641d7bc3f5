#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"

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

struct ReporterRule {
  std::string_view driver;  // Empty for any.
  std::string_view name;
  Severity severity = Severity::warning;
  bool never_recovers = false;  // Its state can then be months old, and only a new error counts.
};

// The first row that fits decides.
constexpr auto kReporterRules = std::to_array<ReporterRule>({
    {"bnxt_en", "fw", Severity::critical},     // bnxt_devlink.c: its only one.
    {"ice", "port", Severity::warning, true},  // ice/devlink/health.c
    {"ice", "mdd", Severity::warning, true},
    {"", "fw", Severity::warning, true},  // mlx5/core/health.c
    {"", "fw_fatal", Severity::critical},
});

ReporterRule rule_of(const state::AdapterRecord& adapter, std::string_view reporter) {
  const auto* rule = std::ranges::find_if(kReporterRules, [&](const ReporterRule& row) {
    return row.name == reporter && (row.driver.empty() || (adapter.device && adapter.device->driver == row.driver));
  });
  return rule != kReporterRules.end() ? *rule : ReporterRule{};
}

void judge_reporters(const state::AdapterRecord& adapter, Time now, CheckResult& result) {
  for (const auto& [name, reporter] : adapter.health.reporters) {
    const ReporterRule rule = rule_of(adapter, name);
    const bool is_history = rule.never_recovers && (!reporter.rose_at || now - *reporter.rose_at >= kLesserFaultLife);
    if (!reporter.is_in_error || is_history) continue;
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
  for (const state::AdapterRecord& adapter : host.adapters) {
    if (!adapter.is_vital() || (!adapter.device && !adapter.is_missing && !host.is_unread(adapter.name))) continue;
    if (!no_log.empty()) result.skip = {.reason = "no adapter has health reporters, and " + no_log};
    // The record has all that was ever read in this boot, so a fault ends only by what it says.
    result.end({.device = adapter.name}, EndReason::repaired);
    if (no_log.empty() || (adapter.device && adapter.device->reporters)) result.judged();
    judge_kernel_log(adapter, context.world.time, result);
    judge_reporters(adapter, context.world.time, result);
  }
}

}  // namespace ibx::analysis::checks
