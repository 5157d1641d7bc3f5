#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/analysis/verdict/traffic.h"
#include "infiniband_exporter/app/remote.h"
#include "infiniband_exporter/app/source.h"
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/commands/command_line.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/mad/channel.h"

namespace ibx::app {
namespace {

Result<std::uint16_t> parse_p_key(const std::string& text) {
  const std::uint64_t key = text.size() == 4 ? parse_hex(text).value_or(0) : parse_integer(text).value_or(0);
  if (key > 0xffff || (key & ~Partition::kFullMember) == 0) return fail("\"{}\" is not a P_Key such as 0x8001", text);
  return static_cast<std::uint16_t>(key);
}

Result<double> parse_ratio(const std::string& text) {
  const double ratio = parse_double(text).value_or(0);
  return ratio > 0 && ratio < 1 ? Result<double>(ratio) : fail("\"{}\" is not a ratio such as 1e-12", text);
}

Result<double> parse_percent(const std::string& text) {
  const double percent =
      parse_double(std::string_view(text).substr(0, text.size() - (text.ends_with('%') ? 1 : 0))).value_or(0);
  return percent > 0 && percent <= 100 ? Result<double>(percent)
                                       : fail("\"{}\" is not a number above 0 and up to 100", text);
}

void add_collector_flags(Flags& flags, Config& config, Given& given) {
  flags.group("Collectors", kReaders);
  const auto add = [&](const std::string& name, std::string_view help, bool on) {
    flags.boolean("collector." + name, fmt::format("{} [{}]", help, on ? "on" : "off"),
                  [&given, name](bool value) { given.collectors[name] = value; });
  };
  for (const collectors::Spec& spec : collectors::all_specs()) {
    flags.audience(spec.name == "findings" ? kDaemon : kReaders);
    add(std::string(spec.name), spec.help, spec.enabled != collectors::Default::off);
    for (const collectors::Option& option : spec.options) {
      flags.audience(option.name == "fec" ? kReaders : kDaemon);
      add(fmt::format("{}.{}", spec.name, option.name), option.help, option.on_by_default);
    }
  }
  flags.audience(kDaemon);
  for (const RegisterSet set : kRegisterSets)
    flags.duration(fmt::format("collector.{}.interval", to_string(set)), *config.register_sets.agenda.interval(set),
                   "How often the daemon reads each device");
  for (const SourceSpec& source : all_sources()) {
    if (source.interval == Duration::zero()) continue;
    flags.duration(fmt::format("collector.{}.interval", source.name), config.intervals[source.name] = source.interval,
                   std::string(source.interval_help));
  }
  flags.duration("collector.slurm.interval", config.slurm.interval, "How often it asks for the running jobs");
  flags.audience(kReaders);
  flags.boolean("collector.disable-defaults", given.disable_defaults, "Run only the collectors that are named");
  flags.text("collector.host.device-include", config.host.include, "REGEX", "Read only the devices that match");
  flags.text("collector.host.device-exclude", config.host.exclude, "REGEX", "Never open the devices that match");
  flags.number("collector.roce.priority", config.host.roce_priority, 0, host::kPriorities - 1,
               "The priority that must be lossless [inferred]");
  flags.text("path.sysfs", config.host.sysfs, "DIRECTORY", "Where host and roce find sysfs [/sys]");
  flags.text("path.procfs", config.host.procfs, "DIRECTORY", "Where they find procfs [/proc]");
  flags.boolean("collector.kernel-log", "Adapters' faults from the kernel log [on where it can be read]",
                [&config](bool on) { config.host.reads_kernel_log = on; });
  flags.text("path.kmsg", config.host.kmsg, "FILE", "The kernel log, or a file of its records [/dev/kmsg]");
}

void add_fabric_flags(Flags& flags, Config& config) {
  BackendOptions& backend = config.backend;
  constexpr unsigned kMostInFlight = mad::Limits::kMostInFlight;
  flags.group("Fabric", kReaders);
  flags.value("fabric.dump", "PATH",
              "Read this in place of a fabric: an ibdiagnet2.db_csv, its folder, or saved output of ibnetdiscover",
              [&](const std::string& path) -> Result<> {
                if (path.empty()) return fail("it is empty");
                config.dump_path = path;
                return {};
              });
  flags.text("fabric.device", backend.device, "NAME", "Local adapter to use [the first usable one]");
  flags.number("fabric.port", backend.port, 0, 254, "Its port [the first usable one]");
  flags.number("fabric.max-in-flight", backend.max_in_flight, 1, kMostInFlight,
               "Most requests in flight; at most 4 go to one device [64]");
  flags.text("fabric.m-key-file", config.backend.m_key_path, "FILE",
             "One M_Key, or OpenSM's guid2mkey with its neighbors beside it");
  flags.choice("fabric.discovery", backend.discovery, {"native", "libibnetdisc"}, "Whose walk discovers the fabric");
  flags.text("fabric.vs-key-file", config.vs_key_path, "FILE",
             "One VS_Key, or OpenSM's guid2vskey; for phy, cable and hardware");
  flags.parsed("fabric.p-key", backend.p_key, "P_KEY", "Partition in which counters are asked for [the default one]",
               parse_p_key);
  flags.number("fabric.service-level", backend.service_level, 0, 15, "Their service level [the subnet manager's]");
  flags.parsed("fabric.shard", config.shard, "K/N", "Poll only the devices whose GUID hashes to K [1/1]", Shard::parse);
  flags.value("fabric.forget-after", "DURATION",
              "How long a vanished link or device is reported [other hosts: 24h; all else: for good]",
              [&](const std::string& text) {
                return parse_duration(text).map([&](Duration lifetime) { config.lifetimes = {lifetime, lifetime}; });
              });
  flags.text("ibnetdiscover.node-name-map", config.name_map_path, "FILE",
             "Names by node GUID [/etc/rdma/ib-node-name-map, if present]");
  flags.duration("ibnetdiscover.timeout", backend.discovery_timeout,
                 "Limit on one discovery. Unless given, it holds only for one that stalls");
  flags.audience(kDaemon);
  flags.duration("ibnetdiscover.cache-ttl", config.discovery_ttl,
                 "Age at which the topology is discovered again; 0: on every scrape", true);
  flags.audience(kReaders);
  flags.duration("perfquery.timeout", backend.device_timeout, "Limit on one device");
  flags.number("perfquery.retries", backend.retries, 0, 10, "Retries of each MAD [1]");
  flags.number("perfquery.max-concurrent", backend.max_devices, 1, 65536,
               "Most devices queried at once [native: --fabric.max-in-flight; tools: 4]");
}

void add_findings_flags(Flags& flags, Config& config) {
  analysis::Options& options = config.findings;
  constexpr unsigned kMost = std::numeric_limits<unsigned>::max();
  const auto threshold = [&](const std::string& name, std::uint64_t& target, std::string_view help) {
    flags.number("findings." + name, target, 1, kMost, fmt::format("{} [{}]", help, target));
  };
  flags.group("Findings", kDaemon);
  flags.duration("findings.interval", config.findings_interval,
                 "Read by itself when nothing has for this long; 0: only on request", true);
  flags.audience(kReaders);
  flags.text("fabric.expected-topology", config.expected_topology_path, "FILE",
             "A cabling plan, or saved ibnetdiscover output, to compare with");
  flags.text("findings.silences", config.silences_path, "FILE", "Places and checks that are not to alarm, in YAML");
  flags.duration("findings.window", config.window, "How far back counters are compared");
  threshold("link-downs", options.link_downs, "Link-downs in a window that make link_flapping");
  flags.number("findings.repeats", options.repeats, 1, kMost,
               "Link-downs in the window for repeats that make it too [3]");
  flags.duration("findings.repeat-window", config.repeat_window,
                 "That window, and how long a link must then be stable");
  threshold("link-errors", options.link_errors, "Physical errors in a window that make link_errors");
  flags.number("findings.discards", options.discards, 1, kMost,
               "Discards in a window that make link_congested [10; on Ethernet 1000]");
  flags.parsed("findings.congested-percent", options.congested_percent, "N",
               "Share of time spent waiting to send that makes link_congested [10]", parse_percent);
  flags.number("findings.transmit-wait", options.wait_ticks_per_second, 1, kMost,
               "Ticks of waiting a second that make it, in place of that share");
  flags.parsed("findings.ber", options.ber, "RATIO",
               "Bit error ratio after FEC that makes link_ber [by the link's speed and FEC]", parse_ratio);
  flags.parsed("findings.raw-ber", options.raw_ber, "RATIO", "The same before FEC", parse_ratio);
  flags.number("findings.retransmissions", options.retransmissions, 1, kMost,
               "Signs of loss in a window that make roce_retransmitting [100 a second]");
  flags.number("findings.paused-percent", options.paused_percent, 1, 100,
               "Share of time paused that makes roce_pause_storm [10]");
  flags.number("findings.expect-ports", options.expected_ports, 1, 65535,
               "This host needs at least N active data ports");
  flags.parsed("findings.expect-rate", options.expected_bytes_per_second, "GBPS",
               "They must run at least at this rate, such as 400G", host::parse_rate);
  flags.repeatable("findings.ignore", "CHECK", "Leave this check out; repeatable, or several with commas",
                   [&](const std::string& given) -> Result<> {
                     std::vector<std::string> names;
                     for (const analysis::Check& check : analysis::all_checks()) names.emplace_back(check.name);
                     names.emplace_back(analysis::kIdleJob);
                     for (const std::string_view name : split(given, ',')) {
                       if (std::ranges::count(names, trim(name)) == 0)
                         return fail("there is no check \"{}\"; the checks are {}", name, join(names, ", "));
                       options.ignored.emplace(trim(name));
                     }
                     return {};
                   });
}

void add_state_flags(Flags& flags, Config& config, Given& given) {
  const char* of_systemd = std::getenv("STATE_DIRECTORY");  // It lists several with colons.
  if (of_systemd != nullptr) config.state_directory = split(of_systemd, ':').front();
  flags.group("State", kReaders | kRemembering);
  flags.text("state.directory", config.state_directory, "DIRECTORY",
             "Where topology, baselines and events outlive the process [$STATE_DIRECTORY]");
  flags.audience(kReaders);
  flags.duration("state.retention", config.state_retention, "Age at which events and the links' records are dropped");
  flags.audience(kReading);
  flags.boolean("state.write", given.state_write,
                "Be this directory's usual writer, as the node check is. Otherwise a command only looks");
}

void add_probe_flags(Flags& flags, probe::Options& options) {
  flags.group("RDMA probe", kDaemon);
  flags.text("probe.listen-address", options.listen_address, "ADDRESS", "Answer probes here, such as :9315 [off]");
  flags.repeatable("probe.allow", "CIDR", "Whose probes are answered, and where /probe may aim; repeatable",
                   [&](const std::string& list) -> Result<> {
                     for (const std::string_view cidr : split(list, ',')) {
                       const auto network = probe::Network::parse(cidr);
                       if (!network) return fail(network.error());
                       options.allowed.push_back(*network);
                     }
                     return {};
                   });
  flags.audience(kDaemon | kProbing);
  flags.duration("probe.timeout", options.timeout, "Limit on one probe");
}

Result<> add_urls(const std::string& url, std::vector<std::string>& urls) {
  if (url.empty()) return fail("it is empty");
  if (urls.size() >= formats::kMostHostlistNames) return fail("there are too many daemons");
  // Brackets at the start of the host hold an IPv6 address.
  if (url.find('[') == std::string::npos || url.starts_with('[') || url.find("//[") != std::string::npos) {
    urls.push_back(url);
    return {};
  }
  return formats::expand_hostlist(url).map(
      [&](const auto& more) { urls.insert(urls.end(), more.begin(), more.end()); });
}

void add_login_flags(Flags& flags, const std::string& prefix, Remote& remote) {
  flags.text(prefix + ".user", remote.user, "NAME", "For basic auth");
  flags.text(prefix + ".password-file", remote.password_path, "FILE", "Its first line is the password");
  flags.text(prefix + ".ca-file", remote.ca_path, "FILE", "Trust this authority [the system's]");
  flags.text(prefix + ".cert-file", remote.certificate_path, "FILE", "A client certificate");
  flags.text(prefix + ".key-file", remote.key_path, "FILE", "Its key");
}

void add_command_flags(Flags& flags, Config& config) {
  flags.group(Flags::kOwnGroup, ~kDaemon);
  std::set<std::string_view> added;
  for (const CommandSpec& command : all_commands()) {
    for (const OwnFlag& flag : command.flags) {
      if (!added.insert(flag.name).second) continue;
      const std::string name(flag.name);
      const std::string help(flag.help);
      std::string parameter = name;
      std::ranges::replace(parameter, '-', '_');
      if (flag.name == kIntervalFlag.name) {
        flags.duration(name, config.check_interval, help, true);
      } else if (flag.type.empty()) {
        flags.boolean(name, help, [&value = config.parameters[parameter]](bool on) { value = on ? "1" : ""; });
      } else {
        flags.text(name, config.parameters[parameter], std::string(flag.type), help);
      }
    }
  }
  flags.choice("format", config.format, {kFormatNames.begin(), kFormatNames.end()}, "Format of the output");
  flags.group("Asking a daemon", kAsking);
  flags.repeatable("url", "URL",
                   "Ask this daemon, such as http://head:9315; check and explain take several, or a hostlist in one",
                   [&](const std::string& url) { return add_urls(url, config.urls); });
  flags.duration("url.timeout", config.remote.timeout,
                 "How long to wait for the answers [90s; for several daemons 10s]");
  add_login_flags(flags, "url", config.remote);
}

void add_cluster_flags(Flags& flags, Config& config) {
  flags.group("Watching other daemons", kReaders);
  flags.repeatable("cluster.url", "URL",
                   "A host's or a shard's daemon to watch, or a hostlist of them, such as http://gpu[001-500]:9315",
                   [&](const std::string& url) -> Result<> {
                     const std::size_t count = config.cluster_urls.size();
                     if (const auto added = add_urls(url, config.cluster_urls);
                         !added || config.cluster_urls.size() == count)
                       return added;
                     return authority_of(config.cluster_urls.back()).empty()
                                ? fail("it is not an address such as http://gpu001:9315, without a password")
                                : Result<>();
                   });
  flags.duration("cluster.interval", config.cluster_interval, "How often it asks them");
  flags.duration("cluster.timeout", config.cluster.timeout, "How long it waits for each");
  add_login_flags(flags, "cluster", config.cluster);
}

void add_tool_flags(Flags& flags, Config& config, Given& given) {
  sources::IbswinfoOptions& ibswinfo = config.ibswinfo;
  flags.group("External tools", kReaders);
  flags.choice("fabric.backend", given.backend, {"auto", "native", "tools"},
               "Own MADs, or ibnetdiscover and perfquery");
  flags.boolean("sudo", given.sudo, "Run the tools under sudo; selects the tools backend");
  flags.text("ibnetdiscover.path", given.ibnetdiscover, "PATH", "Selects the tools backend");
  flags.text("perfquery.path", given.perfquery, "PATH", "Selects the tools backend");
  for (const SourceSpec& source : all_sources()) {
    for (const auto& [name, type, otherwise, help] : source.flags)
      flags.text(std::string(name), config.source_flags[name] = otherwise, std::string(type),
                 fmt::format("{} [{}]", help, otherwise));
  }
  flags.text("slurm.squeue-path", config.slurm.squeue, "PATH", "Lists the running jobs [squeue]");
  flags.duration("slurm.timeout", config.slurm.timeout, "Limit on one squeue");
  flags.text("ibswinfo.path", ibswinfo.path, "PATH", "The ibswinfo script [ibswinfo]");
  flags.duration("ibswinfo.timeout", ibswinfo.timeout, "Limit on one switch");
  flags.number("ibswinfo.max-concurrent", ibswinfo.max_concurrent, 1, 1024, "Most switches read at once [1]");
  flags.audience(kDaemon);
  flags.duration("ibswinfo.refresh-interval", ibswinfo.refresh_interval, "The daemon's rest between two rounds", true);
}

void add_output_flags(Flags& flags, Config& config, Given& given) {
  flags.group("Output", kDaemon);
  flags.choice("metrics.profile", config.collectors.profile, {"full", "lean"},
               "lean judges everything, and exports a fifth of the series");
  flags.boolean("exporter.runonce", config.collectors.runonce, "Collect once into a textfile, and exit");
  flags.text("exporter.output", config.output_path, "FILE", "The textfile; - is standard output");
  flags.text("exporter.lockfile", config.lock_path, "FILE", fmt::format("Keeps runs apart [{}]", config.lock_path));
  flags.repeatable("web.listen-address", "ADDRESS", "Where to listen; repeatable [:9315]",
                   [&](const std::string& address) {
                     config.listen_addresses.push_back(address);
                     return Result<>();
                   });
  flags.text("web.config.file", config.web_config_path, "FILE", "TLS and basic auth, in exporter-toolkit's YAML");
  flags.boolean("web.enable-admin-api", config.admin_api, "Offer silence and forget over HTTP; needs authentication");
  flags.boolean("web.disable-exporter-metrics", "Leave out process_* and promhttp_*",
                [&](bool disabled) { config.exporter_metrics = !disabled; });
  flags.boolean("web.systemd-socket", given.systemd_socket, "Not supported; use --web.listen-address");
  flags.audience(kReaders);
  flags.choice("log.level", config.log_level, {"debug", "info", "warn", "error"},
               "Lowest level to log; for check, warn");
  flags.choice("log.format", config.log_format, {"logfmt", "json"}, "Format of the log");
}

}  // namespace

void add_flags(Flags& flags, Config& config, Given& given) {
  add_command_flags(flags, config);
  add_collector_flags(flags, config, given);
  add_fabric_flags(flags, config);
  add_findings_flags(flags, config);
  add_cluster_flags(flags, config);
  add_state_flags(flags, config, given);
  add_probe_flags(flags, config.probe);
  add_tool_flags(flags, config, given);
  add_output_flags(flags, config, given);
}

}  // namespace ibx::app
