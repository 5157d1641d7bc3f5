#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/app/flags.h"
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/mad/channel.h"
#include "infiniband_exporter/version.h"

namespace ibx::app {
namespace {

constexpr Audience kDaemon = 1;
constexpr Audience kCheck = 2;
constexpr Audience kEvents = 4;
constexpr Audience kReaders = kDaemon | kCheck;

struct CommandSpec {
  std::string_view name;
  Mode mode;
  Audience audience;
  std::string_view summary;
  std::string_view examples;
};

constexpr std::array kCommands{
    CommandSpec{
        "check", Mode::check, kCheck, "Say what is wrong; exit 0 fine, 1 warning, 2 critical, 3 unknown",
        "  infiniband_exporter check                           the whole fabric, and this host\n"
        "  infiniband_exporter check --no-collector.switch     this host alone; it sends no MAD\n"
        "  infiniband_exporter check --no-collector.switch --interval=0 --format=line --findings.expect-ports=8\n"
        "  infiniband_exporter check --url=http://head:9315    what a daemon knows, without waiting\n"},
    CommandSpec{
        "events", Mode::events, kEvents, "Say what happened, and when",
        "  infiniband_exporter events --url=http://head:9315 --since=2h\n"
        "  infiniband_exporter events --url=http://head:9315 --since=02:30 --until=03:30 --match=leaf0002/10\n"
        "  infiniband_exporter events --state.directory=/var/lib/infiniband_exporter --match='node[010-041]'\n"},
    CommandSpec{"metrics", Mode::metrics, 0, "Print the metric reference, as Markdown",
                "  infiniband_exporter metrics | grep link_downed\n"},
};

// Flags that mean something to some commands only, and that the others refuse. All others are taken everywhere, so
// that one line of options serves the daemon and the commands.
constexpr std::array<std::pair<std::string_view, Audience>, 7> kCommandFlags{{{"--verbose", kCheck},
                                                                              {"--format", kCheck | kEvents},
                                                                              {"--url", kCheck | kEvents},
                                                                              {"--interval", kCheck},
                                                                              {"--since", kEvents},
                                                                              {"--until", kEvents},
                                                                              {"--match", kEvents}}};

enum class BackendChoice : std::uint8_t { automatic, native, tools };

// What was given that is not yet a setting.
struct Given {
  std::map<std::string, bool> collectors;
  bool disable_defaults = false;
  bool systemd_socket = false;
  BackendChoice backend = BackendChoice::automatic;
  bool sudo = false;
  std::optional<std::string> ibnetdiscover;
  std::optional<std::string> perfquery;
};

void add_collector_flags(Flags& flags, Config& config, Given& given) {
  flags.group("Collectors", kReaders);
  const auto add = [&](const std::string& name, std::string_view help, bool on) {
    flags.boolean("collector." + name, fmt::format("{} [{}]", help, on ? "on" : "off"),
                  [&given, name](bool value) { given.collectors[name] = value; });
  };
  for (const collectors::Spec& spec : collectors::all_specs()) {
    flags.audience(spec.name == "ibswinfo" || spec.name == "findings" ? kDaemon : kReaders);
    add(std::string(spec.name), spec.help, spec.enabled != collectors::Default::off);
    for (const collectors::Option& option : spec.options) {
      flags.audience(option.name == "fec" ? kReaders : kDaemon);
      add(fmt::format("{}.{}", spec.name, option.name), option.help, option.on_by_default);
    }
  }
  flags.audience(kReaders);
  flags.boolean("collector.disable-defaults", given.disable_defaults, "Run only the collectors that are named");
  flags.text("collector.host.device-include", config.host.include, "REGEX", "Read only the devices that match");
  flags.text("collector.host.device-exclude", config.host.exclude, "REGEX", "Never open the devices that match");
  flags.number("collector.roce.priority", config.host.roce_priority, 0, host::kPriorities - 1,
               "The priority that must be lossless [inferred]");
  flags.text("path.sysfs", config.host.sysfs, "DIRECTORY", "Where host and roce find sysfs [/sys]");
}

void add_fabric_flags(Flags& flags, Config& config) {
  BackendOptions& backend = config.backend;
  constexpr unsigned kMostInFlight = mad::Limits::kMostInFlight;
  flags.group("Fabric", kReaders);
  flags.text("fabric.device", backend.device, "NAME", "Local adapter to use [the first usable one]");
  flags.number("fabric.port", backend.port, 0, 254, "Its port [the first usable one]");
  flags.number("fabric.max-in-flight", backend.max_in_flight, 1, kMostInFlight,
               "Most requests in flight; at most 4 go to one device [64]");
  flags.text("fabric.m-key-file", config.m_key_path, "FILE", "File that holds the fabric's M_Key");
  flags.parsed("fabric.shard", config.shard, "K/N", "Poll only the devices whose GUID hashes to K [1/1]", Shard::parse);
  flags.duration("fabric.forget-after", config.forget_after, "How long a vanished link or device is reported", true);
  flags.text("ibnetdiscover.node-name-map", config.name_map_path, "FILE",
             "Names by node GUID [/etc/rdma/ib-node-name-map, if present]");
  flags.duration("ibnetdiscover.timeout", backend.discovery_timeout, "Limit on one discovery");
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
             "Saved ibnetdiscover output to compare with");
  flags.duration("findings.window", config.window, "How far back counters are compared");
  threshold("link-downs", options.link_downs, "Link-downs in a window that make link_flapping");
  threshold("link-errors", options.link_errors, "Physical errors in a window that make link_errors");
  flags.number("findings.discards", options.discards, 1, kMost,
               "Discards in a window that make link_congested [10; on Ethernet 1000]");
  threshold("transmit-wait", options.wait_ticks_per_second, "Ticks of waiting a second that make link_congested");
  flags.number("findings.retransmissions", options.retransmissions, 1, kMost,
               "Signs of loss in a window that make roce_retransmitting [100 a second]");
  flags.number("findings.paused-percent", options.paused_percent, 1, 100,
               "Share of time paused that makes roce_pause_storm [10]");
  flags.number("findings.expect-ports", options.expected_ports, 1, 65535,
               "This host needs at least N active data ports");
  flags.parsed("findings.expect-rate", options.expected_bytes_per_second, "GBPS",
               "They must run at least at this rate, such as 400G", host::parse_rate);
  flags.value("findings.ignore", "CHECK", "Leave this check out; repeatable", [&](const std::string& name) -> Result<> {
    if (analysis::find_check(name) != nullptr) {
      options.ignored.insert(name);
      return {};
    }
    std::vector<std::string> names;
    for (const analysis::Check& check : analysis::all_checks()) names.emplace_back(check.name);
    return fail("there is no check \"{}\"; the checks are {}", name, join(names, ", "));
  });
}

void add_state_flags(Flags& flags, Config& config) {
  const char* of_systemd = std::getenv("STATE_DIRECTORY");  // It lists several with colons.
  if (of_systemd != nullptr) config.state_directory = split(of_systemd, ':').front();
  flags.group("State", kReaders | kEvents);
  flags.text("state.directory", config.state_directory, "DIRECTORY",
             "Where topology, baselines and events outlive the process [$STATE_DIRECTORY]");
  flags.audience(kReaders);
  flags.duration("state.retention", config.state_retention, "Age at which events are dropped");
}

void add_command_flags(Flags& flags, Config& config) {
  flags.group("This command", kEvents);
  flags.text("since", config.events.since, "TIME", "Such as 2h (ago), 03:00 or '2026-12-24 03:00', in local time");
  flags.text("until", config.events.until, "TIME", "The same");
  flags.text("match", config.events.match, "PLACES", "Names, hostlists, GUIDs or lid:N, each with /PORT if wanted");
  flags.audience(kCheck);
  flags.duration("interval", config.check_interval, "Time between its two readings; 0: read once", true);
  flags.boolean("verbose", config.verbose, "Also list the checks that were skipped");
  flags.audience(kCheck | kEvents);
  flags.choice("format", config.format, {"text", "json", "line"},
               "Format of the output; line is for check, and fits a drain reason");
  flags.group("Asking a daemon", kCheck | kEvents);
  flags.text("url", config.remote.url, "URL", "Ask this daemon, such as http://head:9315");
  flags.text("url.user", config.remote.user, "NAME", "For basic auth");
  flags.text("url.password-file", config.remote.password_path, "FILE", "Its first line is the password");
  flags.text("url.ca-file", config.remote.ca_path, "FILE", "Trust this authority [the system's]");
  flags.text("url.cert-file", config.remote.certificate_path, "FILE", "A client certificate");
  flags.text("url.key-file", config.remote.key_path, "FILE", "Its key");
}

Result<> refuse_foreign_flags(const CLI::App& app, Audience audience) {
  for (const auto& [flag, takers] : kCommandFlags) {
    if (app.count(std::string(flag)) == 0 || (takers & audience) != 0) continue;
    std::vector<std::string> names;
    for (const CommandSpec& command : kCommands) {
      if ((command.audience & takers) != 0) names.emplace_back(command.name);
    }
    return fail("{} belongs to the {} command", flag, join(names, " or "));
  }
  return {};
}

// Both readings see the fabric anew, and the report takes the place of the log.
Result<> settle_check(Config& config, const CLI::App& app) {
  if (app.count("--url") > 0 && config.remote.url.empty()) return fail("--url is empty");
  if (config.mode != Mode::check)
    return config.format == Format::line ? fail("--format=line belongs to the check command") : Result<>();
  if (config.findings.has_expectation() && !config.remote.url.empty())
    return fail(
        "--findings.expect-ports and --findings.expect-rate do not reach a daemon by --url; give them to the daemon");
  for (const CLI::Option* option : app.get_options()) {
    if (!config.remote.url.empty() && option->count() > 0 && option->get_name().starts_with("--findings."))
      config.idle_flags.push_back(option->get_name() +
                                  " has no effect with --url, since the daemon judges by its own flags");
  }
  config.discovery_ttl = Duration::zero();
  config.window = std::max(config.window, config.check_interval);
  config.collectors.enabled.erase("ibswinfo");
  if (app.count("--log.level") == 0) {
    config.log_level = log::Level::warn;
    config.log_conditions = false;
  }
  return {};
}

void add_tool_flags(Flags& flags, Config& config, Given& given) {
  sources::IbswinfoOptions& ibswinfo = config.ibswinfo;
  flags.group("External tools", kReaders);
  flags.choice("fabric.backend", given.backend, {"auto", "native", "tools"},
               "Own MADs, or ibnetdiscover and perfquery");
  flags.boolean("sudo", given.sudo, "Run the tools under sudo; selects the tools backend");
  flags.text("ibnetdiscover.path", given.ibnetdiscover, "PATH", "Selects the tools backend");
  flags.text("perfquery.path", given.perfquery, "PATH", "Selects the tools backend");
  flags.audience(kDaemon);
  flags.text("ibswinfo.path", ibswinfo.path, "PATH", "The ibswinfo script [ibswinfo]");
  flags.duration("ibswinfo.timeout", ibswinfo.timeout, "Limit on one switch");
  flags.number("ibswinfo.max-concurrent", ibswinfo.max_concurrent, 1, 1024, "Most switches read at once [1]");
  flags.duration("ibswinfo.refresh-interval", ibswinfo.refresh_interval, "The daemon's rest between two rounds", true);
}

void add_output_flags(Flags& flags, Config& config, Given& given) {
  flags.group("Output", kDaemon);
  flags.boolean("exporter.runonce", config.collectors.runonce, "Collect once into a textfile, and exit");
  flags.text("exporter.output", config.output_path, "FILE", "The textfile; - is standard output");
  flags.text("exporter.lockfile", config.lock_path, "FILE", fmt::format("Keeps runs apart [{}]", config.lock_path));
  flags.value("web.listen-address", "ADDRESS", "Where to listen; repeatable [:9315]", [&](const std::string& address) {
    config.listen_addresses.push_back(address);
    return Result<>();
  });
  flags.text("web.config.file", config.web_config_path, "FILE", "TLS and basic auth, in exporter-toolkit's YAML");
  flags.boolean("web.disable-exporter-metrics", "Leave out process_* and promhttp_*",
                [&](bool disabled) { config.exporter_metrics = !disabled; });
  flags.boolean("web.systemd-socket", given.systemd_socket, "Not supported; use --web.listen-address");
  flags.audience(kReaders);
  flags.choice("log.level", config.log_level, {"debug", "info", "warn", "error"},
               "Lowest level to log; for check, warn");
  flags.choice("log.format", config.log_format, {"logfmt", "json"}, "Format of the log");
}

Result<> settle_backend(Config& config, const Given& given) {
  config.ibswinfo.sudo = given.sudo;
  const bool names_tools = given.sudo || given.ibnetdiscover || given.perfquery;
  if (given.backend == BackendChoice::native || (given.backend == BackendChoice::automatic && !names_tools)) return {};
  sources::ToolOptions& tools = config.tools.emplace(sources::ToolOptions{.sudo = given.sudo});
  tools.ibnetdiscover = given.ibnetdiscover.value_or(tools.ibnetdiscover);
  tools.perfquery = given.perfquery.value_or(tools.perfquery);
  if (!given.collectors.contains("sm")) config.collectors.enabled.erase("sm");
  for (const std::string& name : config.collectors.enabled) {
    if (name == "sm" || name.ends_with(".xmit-discard-details") || name.ends_with(".vl-xmit-wait") ||
        name.ends_with(".fec")) {
      return fail("--collector.{} needs the native backend, and the tools backend is selected", name);
    }
  }
  if (!config.m_key_path.empty()) {
    return fail("--fabric.m-key-file needs the native backend; the tools take m_key from their ibdiag.conf");
  }
  return {};
}

// Not refused, since treydock's exporter takes them.
void note_idle_flags(Config& config, const Given& given) {
  if (config.mode == Mode::daemon && !config.output_path.empty()) {
    config.idle_flags.emplace_back("--exporter.output has no effect without --exporter.runonce");
  }
  for (const auto& [name, on] : given.collectors) {
    const std::string collector = name.substr(0, name.find('.'));
    if (on && !config.collectors.has(collector)) {
      config.idle_flags.push_back(fmt::format("--collector.{} has no effect without --collector.{}", name, collector));
    }
  }
}

Result<> settle(Config& config, const Given& given) {
  config.collectors.enabled = collectors::resolve_enabled(given.collectors, given.disable_defaults);
  config.host.roce = config.collectors.has("roce");
  config.backend.sysfs = config.host.sysfs;
  if (config.listen_addresses.empty()) config.listen_addresses = {":9315"};
  if (given.systemd_socket) {
    return fail("--web.systemd-socket is not supported; use --web.listen-address, and no .socket unit");
  }
  if (config.mode == Mode::daemon && config.collectors.runonce) config.mode = Mode::runonce;
  if (config.mode == Mode::runonce && config.output_path.empty()) {
    return fail("--exporter.runonce needs --exporter.output (- is standard output)");
  }
  if (config.findings.has_expectation() && !config.collectors.has("host") && !config.collectors.has("roce") &&
      config.mode == Mode::check)
    return fail("--findings.expect-ports and --findings.expect-rate need --collector.host");
  note_idle_flags(config, given);
  return settle_backend(config, given);
}

std::string help_for(const CommandSpec& command, CLI::App& app, Flags& flags) {
  flags.show_only(command.audience);
  app.get_version_ptr()->group("");
  app.get_help_ptr()->group("");
  const auto formatter = std::static_pointer_cast<CLI::Formatter>(app.get_formatter());
  return fmt::format("{}.\nUsage: infiniband_exporter {}{}\n\nExamples:\n{}{}", command.summary, command.name,
                     command.audience != 0 ? " [OPTIONS]" : "", command.examples,
                     formatter->make_groups(&app, CLI::AppFormatMode::Normal));
}

}  // namespace

Result<Config> parse_command_line(const std::vector<std::string>& arguments) {
  Config config;
  Given given;
  CLI::App app("Prometheus exporter for InfiniBand and RoCE fabrics.", "infiniband_exporter");
  app.footer(
      "Every switch has a --no- form. Durations are written as 500ms, 5s or 1m30s.\nEach command has a --help of its "
      "own.");
  app.get_formatter()->column_width(48);
  app.set_version_flag("--version", fmt::format("infiniband_exporter, version {} (revision: {})", kVersion, kRevision));
  app.fallthrough()->require_subcommand(0, 1);
  for (const CommandSpec& command : kCommands)
    app.add_subcommand(std::string(command.name), std::string(command.summary));
  const auto chosen = [&] {
    return std::ranges::find_if(
        kCommands, [&](const CommandSpec& command) { return app.got_subcommand(std::string(command.name)); });
  };
  Flags flags(app);
  add_command_flags(flags, config);
  add_collector_flags(flags, config, given);
  add_fabric_flags(flags, config);
  add_findings_flags(flags, config);
  add_state_flags(flags, config);
  add_tool_flags(flags, config, given);
  add_output_flags(flags, config, given);

  const auto print = [&](std::string text) {
    config.mode = Mode::print;
    config.text_to_print = std::move(text);
    return config;
  };
  try {
    flags.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    if (chosen() != kCommands.end()) return print(help_for(*chosen(), app, flags));
    flags.show_only(kDaemon);
    return print(app.help());
  } catch (const CLI::CallForVersion& version) {
    return print(fmt::format("{}\n", version.what()));
  } catch (const CLI::ParseError& error) {
    return fail("{} (see --help)", error.what());
  }
  if (chosen() != kCommands.end()) config.mode = chosen()->mode;
  return refuse_foreign_flags(app, chosen() != kCommands.end() ? chosen()->audience : kDaemon)
      .and_then([&] { return settle(config, given); })
      .and_then([&] { return settle_check(config, app); })
      .map([&] { return config; });
}

}  // namespace ibx::app
