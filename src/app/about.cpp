#include "infiniband_exporter/app/about.h"

#include <random>

#include "infiniband_exporter/answers/json.h"
#include "infiniband_exporter/base/embedded.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::app {

std::string about_json(const Config& config) {
  const analysis::Options& findings = config.findings;
  answers::Json flags = answers::Json::object();
  const auto add = [&](const std::string& name, const auto& value) { flags[name] = fmt::format("{}", value); };
  for (const char* name : {"hca", "phy", "cable", "hardware", "ibswinfo", "slurm", "lldp"})
    add(fmt::format("collector.{}", name), config.collectors.has(name));
  answers::Json reads = answers::Json::array();
  for (const SubjectInfo& info : kSubjects) {
    if (config.interests.reads(info.subject)) reads.push_back(info.name);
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
  answers::Json overrides = answers::Json::array();
  if (findings.ber) overrides.push_back("findings.ber");
  if (findings.raw_ber) overrides.push_back("findings.raw-ber");
  if (findings.retransmissions) overrides.push_back("findings.retransmissions");
  if (findings.wait_ticks_per_second) overrides.push_back("findings.transmit-wait");
  return answers::dump({{"host", state::own_host_name()},
                        {"version", kVersion},
                        {"flags", flags},
                        {"reads", reads},
                        {"overrides", overrides},
                        {"state_directory", config.state_directory}}) +
         '\n';
}

const std::string& process_id() {
  static const std::string id = fmt::format("{:08x}{:08x}", std::random_device()(), std::random_device()());
  return id;
}

}  // namespace ibx::app
