#include "infiniband_exporter/app/about.h"

#include <random>

#include "infiniband_exporter/base/embedded.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::app {

AboutAnswer AboutAnswer::of(const Config& config) {
  const analysis::Options& findings = config.findings;
  AboutAnswer about{
      .host = state::own_host_name(), .version = std::string(kVersion), .state_directory = config.state_directory};
  const auto add = [&](const std::string& name, const auto& value) { about.flags[name] = fmt::format("{}", value); };
  for (const char* name : {"hca", "phy", "cable", "hardware", "ibswinfo", "slurm", "lldp"})
    add(fmt::format("collector.{}", name), config.collectors.has(name));
  for (const SubjectInfo& info : kSubjects) {
    if (config.interests.reads(info.subject)) about.reads.emplace_back(info.name);
  }
  add("state.directory", !config.state_directory.empty());
  add("web.enable-admin-api", config.admin_api);
  add("findings.repeats", findings.repeats_in_force());
  add("findings.repeat-window", format_duration(config.repeat_window));
  add("fabric.forget-after", format_duration(config.lifetimes.of_hosts));
  add("findings.window", format_duration(config.window));
  add("findings.link-downs", findings.link_downs);
  add("findings.link-errors", findings.link_errors);
  const auto given_or = [](const auto& value, const char* otherwise) {
    return value ? fmt::format("{}", *value) : otherwise;
  };
  add("findings.congested-percent", findings.congested_percent);
  add("findings.transmit-wait", given_or(findings.wait_ticks_per_second, "none"));
  add("findings.ber", given_or(findings.ber, "the table's"));
  add("findings.raw-ber", given_or(findings.raw_ber, "the table's"));
  add("findings.discards", findings.discards ? std::to_string(*findings.discards) : "10, or 1000 on Ethernet");
  add("findings.retransmissions",
      findings.retransmissions ? std::to_string(*findings.retransmissions) : "100 a second");
  add("findings.paused-percent", findings.paused_percent.value_or(10));
  if (findings.ber) about.overrides.emplace_back("findings.ber");
  if (findings.raw_ber) about.overrides.emplace_back("findings.raw-ber");
  if (findings.retransmissions) about.overrides.emplace_back("findings.retransmissions");
  if (findings.wait_ticks_per_second) about.overrides.emplace_back("findings.transmit-wait");
  return about;
}

const std::string& process_id() {
  static const std::string id = fmt::format("{:08x}{:08x}", std::random_device()(), std::random_device()());
  return id;
}

}  // namespace ibx::app
