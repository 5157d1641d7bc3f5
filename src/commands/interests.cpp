// What a process reads without being asked. docs/findings.md has the table.
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/commands/command_line.h"

namespace ibx::app {
namespace {

bool is_read_by_default(Subject subject, const Config& config) {
  switch (subject) {
    case Subject::adapter_counters:
      return true;
    case Subject::partitions:
      return config.mode == Mode::daemon || config.command == "check";
    case Subject::bit_errors:
    case Subject::optics:
    case Subject::switch_hardware:
    case Subject::routes:
      return config.mode == Mode::daemon;
    default:
      return false;
  }
}

// Whoever names a fabric, or something that only a fabric has, means to have one checked.
bool names_a_fabric(const Config& config, const Given& given) {
  const auto is_on = [&](const std::string& name) {
    return given.collectors.contains(name) && given.collectors.at(name);
  };
  const BackendOptions& backend = config.backend;
  const bool has_plan_of_fabric = !config.expected_topology_path.empty() && !config.collectors.has("lldp");
  return std::ranges::any_of(collectors::names_of_collectors(collectors::About::fabric), is_on) || has_plan_of_fabric ||
         !backend.device.empty() || backend.port != 0 || backend.p_key || backend.service_level ||
         config.shard.count > 1 || !config.backend.m_key_path.empty() || !config.vs_key_path.empty() ||
         given.backend != BackendChoice::automatic || !given.is_native();
}

}  // namespace

void settle_interests(Config& config, const Given& given) {
  const collectors::Settings& collectors = config.collectors;
  const bool diagnoses_fabric = collectors.has("switch.base-metrics") && !given.disable_defaults &&
                                (collectors.has("findings") || config.mode == Mode::command);
  for (const SubjectInfo& info : kSubjects) {
    const std::string name(collector_of(info.subject));
    const collectors::Spec* spec = collectors::find_spec(name);
    Interest& interest = config.interests[info.subject];
    if (collectors.has(name) || (info.subject == Subject::switch_hardware && collectors.has("ibswinfo"))) {
      interest = Interest::asked;
    } else if (given.collectors.contains(name)) {
      interest = Interest::refused;
    } else if (config.tools && spec != nullptr && spec->needs_own_mads) {
      interest = Interest::unsupported;
    } else if (diagnoses_fabric && is_read_by_default(info.subject, config)) {
      interest = Interest::by_default;
    }
  }

  config.asks_for_fabric = names_a_fabric(config, given);
}

}  // namespace ibx::app
