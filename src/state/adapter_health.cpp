#include "infiniband_exporter/state/adapter_health.h"

#include <algorithm>

namespace ibx::state {

std::string name_of_pcie_count(std::string_view address, std::size_t severity) {
  return fmt::format("{}/{}", address, severity);
}

bool AdapterHealth::take_boot(const std::string& id) {
  if (id.empty() || id == boot_id) return false;
  *this = {id};
  return true;
}

// Our clock starts at the boot. The log numbers its lines from there, and so it must still have a line of this boot
// unless it now starts after it.
bool AdapterHealth::drop_lines_of_earlier_boots(const host::KernelLog* log, const std::string& pci_address,
                                                const std::string& name) {
  const auto is_in_log = [&](const std::string& subject, host::KernelEvent event, std::uint64_t sequence) {
    const auto found = log->by_subject.find(subject);
    return found != log->by_subject.end() && found->second.contains(event) &&
           std::ranges::count(found->second.at(event).latest, sequence, &host::KernelLog::Line::sequence) > 0;
  };
  return std::erase_if(logged, [&](const auto& entry) {
           const auto& [event, kept] = entry;
           if (log == nullptr || !log->first_sequence || kept.sequence < *log->first_sequence)
             return kept.time < Time{};
           return !is_in_log(pci_address, event, kept.sequence) && !is_in_log(name, event, kept.sequence);
         }) > 0;
}

bool AdapterHealth::take(const host::Device& device, Duration window) {
  NamedTrend::Reading counts;
  const auto add_counts = [&](std::string_view address, const host::PcieErrors& errors) {
    for (std::size_t severity = 0; severity < errors.size(); ++severity) {
      if (errors[severity]) counts.emplace_back(name_of_pcie_count(address, severity), *errors[severity]);
    }
  };
  add_counts(device.pci_address, device.pcie_errors);
  for (const host::PcieBridge& bridge : device.bridges) add_counts(bridge.address, bridge.errors);
  bool changed = pcie.record(counts, device.time, window);
  if (!device.reporters) return changed;

  // Each port can have a reporter of the same name.
  std::map<std::string, Reporter> next;
  for (const host::HealthReporter& read : *device.reporters) {
    next[read.name].errors += read.errors;
    next[read.name].is_in_error |= read.is_in_error;
  }
  for (auto& [name, reporter] : next) {
    const auto earlier = reporters.find(name);
    changed |= earlier == reporters.end() || earlier->second.errors != reporter.errors ||
               earlier->second.is_in_error != reporter.is_in_error;
    if (earlier == reporters.end() || reporter.errors < earlier->second.errors) continue;
    reporter.rose_at = reporter.errors > earlier->second.errors ? device.time : earlier->second.rose_at;
  }
  reporters = std::move(next);
  return changed;
}

bool AdapterHealth::take(const host::KernelLog& log, const std::string& pci_address, const std::string& name) {
  bool changed = false;
  for (const std::string& subject : {pci_address, name}) {
    const auto found = log.by_subject.find(subject);
    if (subject.empty() || found == log.by_subject.end()) continue;
    for (const auto& [event, lines] : found->second) {
      Logged& kept = logged[event];
      for (const host::KernelLog::Line& line : lines.latest) {
        if (kept.count > 0 && line.sequence <= kept.sequence) continue;
        kept = {kept.count + 1, line.sequence, line.time, lines.text,
                kept.count > 0 ? std::optional(kept.time) : std::nullopt};
        changed |= event != host::KernelEvent::harmless;
      }
    }
  }
  return changed;
}

void AdapterHealth::forget() {
  for (auto& [event, lines] : logged) lines.is_forgotten = true;
  for (auto& [name, reporter] : reporters) reporter.rose_at.reset();
  pcie.trend.restart(~Trend::Slots{0});
}

const AdapterHealth::Logged* AdapterHealth::find_open(host::KernelEvent event) const {
  using enum host::KernelEvent;
  const auto found = logged.find(event);
  if (found == logged.end() || found->second.is_forgotten) return nullptr;
  const auto is_followed_by = [&](host::KernelEvent end) {
    return logged.contains(end) && logged.at(end).sequence > found->second.sequence;
  };
  const bool is_over = is_followed_by(recovered) || is_followed_by(loaded) ||
                       (event == module_error && is_followed_by(module_plugged)) ||
                       (event == command_timeout && is_followed_by(late_completion));
  return is_over ? nullptr : &found->second;
}

}  // namespace ibx::state
