#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/fabric/mad_engine.h"
#include "infiniband_exporter/version.h"

namespace ibx::app {
namespace {

// CLI11 with Prometheus' conventions. Values are parsed here, because CLI11 reads 010 as 8.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  void group(std::string title) { group_ = std::move(title); }

  void boolean(const std::string& name, const std::string& help, const std::function<void(bool)>& set) {
    // Both forms are flags of their own, run in the order given, so that the last one wins.
    const auto on = [set](std::int64_t count) { set(count > 0); };
    const auto off = [set](std::int64_t count) { set(count <= 0); };
    switches_.insert({"--" + name, "--no-" + name});
    app_.add_flag_function("--" + name, on, help)->trigger_on_parse()->group(group_);
    app_.add_flag_function("--no-" + name, off)->trigger_on_parse()->group("");
  }

  void boolean(const std::string& name, bool& target, const std::string& help) {
    boolean(name, help, [&target](bool value) { target = value; });
  }

  // `set` runs each time that the flag is given.
  void value(const std::string& name, const std::string& type, const std::string& help,
             const std::function<Result<>(const std::string&)>& set) {
    const auto apply = [name, set](const std::string& text) {
      if (const auto result = set(text); !result) throw CLI::ValidationError("--" + name, result.error().message);
    };
    app_.add_option_function<std::string>("--" + name, apply, help)->trigger_on_parse()->type_name(type)->group(group_);
    takes_value_.insert("--" + name + "=");
  }

  template <class Target, class Parse>
  void parsed(const std::string& name, Target& target, const std::string& type, const std::string& help, Parse parse) {
    value(name, type, help, [&target, parse = std::move(parse)](const std::string& text) -> Result<> {
      auto result = parse(text);
      if (!result) return fail(result.error());
      target = static_cast<Target>(std::move(*result));
      return {};
    });
  }

  template <class Target>
  void text(const std::string& name, Target& target, const std::string& type, const std::string& help) {
    parsed(name, target, type, help, [](const std::string& given) { return Result<std::string>(given); });
  }

  void duration(const std::string& name, Duration& target, const std::string& help, bool may_be_zero = false) {
    parsed(name, target, "DURATION", fmt::format("{} [{}]", help, format_duration(target)),
           [may_be_zero](const std::string& given) -> Result<Duration> {
             auto result = parse_duration(given);
             if (result == Duration::zero() && !may_be_zero) return fail("it must be more than 0");
             return result;
           });
  }

  template <class Target>
  void number(const std::string& name, Target& target, unsigned lowest, unsigned highest, const std::string& help) {
    parsed(name, target, "N", help, [=](const std::string& given) -> Result<unsigned> {
      const auto result = parse_decimal(given);
      if (result && *result >= lowest && *result <= highest) return static_cast<unsigned>(*result);
      return fail("\"{}\" is not a whole number from {} to {}", given, lowest, highest);
    });
  }

  // `names` are in the order of the target's values.
  template <class Target>
  void choice(const std::string& name, Target& target, const std::vector<std::string>& names, const std::string& help) {
    parsed(name, target, join(names, "|"), fmt::format("{} [{}]", help, names[static_cast<std::size_t>(target)]),
           [names](const std::string& given) -> Result<std::ptrdiff_t> {
             const auto found = std::ranges::find(names, given);
             if (found == names.end()) return fail("\"{}\" is not one of {}", given, join(names, ", "));
             return found - names.begin();
           });
  }

  void parse(const std::vector<std::string>& arguments) {
    std::vector<std::string> reversed;
    for (const std::string& argument : arguments) {
      check_switch_value(argument);
      // CLI11 would give `--flag=` the next argument as its value.
      const bool empty_value = takes_value_.contains(argument);
      reversed.push_back(empty_value ? argument.substr(0, argument.size() - 1) : argument);
      if (empty_value) reversed.emplace_back();
    }
    std::ranges::reverse(reversed);
    app_.parse(reversed);
  }

 private:
  // CLI11 would throw something that does not name the flag.
  void check_switch_value(const std::string& argument) const {
    const auto parts = split(argument, '=');
    const std::string name(parts.front());
    if (parts.size() == 1 || !switches_.contains(name)) return;
    const std::string value = to_lower(argument.substr(name.size() + 1));
    if (value != "true" && value != "false" && value != "1" && value != "0")
      throw CLI::ValidationError(name, "it is true or false");
  }

  CLI::App& app_;
  std::set<std::string> switches_;
  std::string group_;
  std::set<std::string> takes_value_;
};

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
  flags.group("Collectors");
  const auto add = [&](const std::string& name, std::string_view help, bool on) {
    flags.boolean("collector." + name, fmt::format("{} [{}]", help, on ? "on" : "off"),
                  [&given, name](bool value) { given.collectors[name] = value; });
  };
  for (const collectors::Spec& spec : collectors::all_specs()) {
    add(std::string(spec.name), spec.help, spec.enabled != collectors::Default::off);
    for (const collectors::Option& option : spec.options) {
      add(fmt::format("{}.{}", spec.name, option.name), option.help, option.on_by_default);
    }
  }
  flags.boolean("collector.disable-defaults", given.disable_defaults, "Run only the collectors that are named");
  flags.text("collector.host.device-include", config.host.include, "REGEX", "Read only the devices that match");
  flags.text("collector.host.device-exclude", config.host.exclude, "REGEX", "Never open the devices that match");
  flags.number("collector.roce.priority", config.host.roce_priority, 0, host::kPriorities - 1,
               "The priority that must be lossless [inferred]");
  flags.text("path.sysfs", config.host.sysfs, "DIRECTORY", "Where host and roce find sysfs [/sys]");
}

void add_fabric_flags(Flags& flags, Config& config) {
  fabric::BackendOptions& backend = config.backend;
  constexpr unsigned kMostInFlight = fabric::EngineOptions::kMostInFlight;
  flags.group("Fabric");
  flags.text("fabric.device", backend.device, "NAME", "Local adapter to use [the first usable one]");
  flags.number("fabric.port", backend.port, 0, 254, "Its port [the first usable one]");
  flags.number("fabric.max-in-flight", backend.max_in_flight, 1, kMostInFlight,
               "Most requests in flight; at most 4 go to one device [64]");
  flags.text("fabric.m-key-file", config.m_key_path, "FILE", "File that holds the fabric's M_Key");
  flags.parsed("fabric.shard", config.shard, "K/N", "Poll only the devices whose GUID hashes to K [1/1]",
               fabric::Shard::parse);
  flags.duration("fabric.forget-after", config.cache.forget_after, "How long a vanished link or device is reported",
                 true);
  flags.text("ibnetdiscover.node-name-map", config.name_map_path, "FILE",
             "Names by node GUID [/etc/rdma/ib-node-name-map, if present]");
  flags.duration("ibnetdiscover.timeout", backend.discovery_timeout, "Limit on one discovery");
  flags.duration("ibnetdiscover.cache-ttl", config.cache.ttl,
                 "Age at which the topology is discovered again; 0: on every scrape", true);
  flags.duration("perfquery.timeout", backend.device_timeout, "Limit on one device");
  flags.number("perfquery.retries", backend.retries, 0, 10, "Retries of each MAD [1]");
  flags.number("perfquery.max-concurrent", backend.max_devices, 1, 65536,
               "Most devices queried at once [native: --fabric.max-in-flight; tools: 4]");
}

void add_findings_flags(Flags& flags, Config& config) {
  diagnosis::Options& options = config.findings;
  const auto threshold = [&](const std::string& name, std::uint64_t& target, std::string_view help) {
    flags.number("findings." + name, target, 1, std::numeric_limits<unsigned>::max(),
                 fmt::format("{} [{}]", help, target));
  };
  flags.group("Findings");
  flags.text("fabric.expected-topology", config.expected_topology_path, "FILE",
             "Saved ibnetdiscover output to compare with");
  flags.duration("findings.window", options.window, "How far back counters are compared");
  threshold("link-downs", options.link_downs, "Link-downs in a window that make link_flapping");
  threshold("link-errors", options.link_errors, "Physical errors in a window that make link_errors");
  threshold("discards", options.discards, "Discards in a window that make link_congested");
  threshold("transmit-wait", options.wait_ticks_per_second, "Ticks of waiting a second that make link_congested");
  threshold("retransmissions", options.retransmissions, "Signs of loss in a window that make roce_retransmitting");
  flags.number("findings.paused-percent", options.paused_percent, 1, 100,
               "Share of time paused that makes roce_pause_storm [10]");
  flags.value("findings.ignore", "CHECK", "Leave this check out; repeatable", [&](const std::string& name) -> Result<> {
    const auto check = diagnosis::parse_check(name);
    if (!check) return fail("there is no check \"{}\"", name);
    options.ignored.insert(*check);
    return {};
  });
  flags.group("The check command");
  flags.choice("format", config.check_format, {"text", "json"}, "Format of the report");
  flags.duration("interval", config.check_interval, "Time between its two readings; 0: read once", true);
}

// Both readings see the fabric anew, and the report takes the place of the log.
Result<> settle_check(Config& config, const CLI::App& app) {
  if (config.mode != Mode::check) {
    if (app.count("--format") + app.count("--interval") > 0)
      return fail("--format and --interval belong to the check command");
    return {};
  }
  config.cache.ttl = Duration::zero();
  config.findings.window = std::max(config.findings.window, config.check_interval);
  config.collectors.enabled.erase("ibswinfo");
  if (app.count("--log.level") == 0) {
    config.log_level = log::Level::warn;
    config.log_conditions = false;
  }
  return {};
}

void add_tool_flags(Flags& flags, Config& config, Given& given) {
  fabric::IbswinfoOptions& ibswinfo = config.collectors.ibswinfo;
  flags.group("External tools");
  flags.choice("fabric.backend", given.backend, {"auto", "native", "tools"},
               "Own MADs, or ibnetdiscover and perfquery");
  flags.boolean("sudo", given.sudo, "Run the tools under sudo; selects the tools backend");
  flags.text("ibnetdiscover.path", given.ibnetdiscover, "PATH", "Selects the tools backend");
  flags.text("perfquery.path", given.perfquery, "PATH", "Selects the tools backend");
  flags.text("ibswinfo.path", ibswinfo.path, "PATH", "The ibswinfo script [ibswinfo]");
  flags.duration("ibswinfo.timeout", ibswinfo.timeout, "Limit on one switch");
  flags.number("ibswinfo.max-concurrent", ibswinfo.max_concurrent, 1, 1024, "Most switches read at once [1]");
  flags.duration("ibswinfo.refresh-interval", ibswinfo.refresh_interval, "The daemon's rest between two rounds", true);
}

void add_output_flags(Flags& flags, Config& config, Given& given) {
  flags.group("Output");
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
  flags.choice("log.level", config.log_level, {"debug", "info", "warn", "error"},
               "Lowest level to log; for check, warn");
  flags.choice("log.format", config.log_format, {"logfmt", "json"}, "Format of the log");
}

Result<> settle_backend(Config& config, const Given& given) {
  config.collectors.ibswinfo.sudo = given.sudo;
  const bool names_tools = given.sudo || given.ibnetdiscover || given.perfquery;
  if (given.backend == BackendChoice::native || (given.backend == BackendChoice::automatic && !names_tools)) return {};
  fabric::ToolOptions& tools = config.tools.emplace(fabric::ToolOptions{.sudo = given.sudo});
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
  if (config.listen_addresses.empty()) config.listen_addresses = {":9315"};
  if (given.systemd_socket) {
    return fail("--web.systemd-socket is not supported; use --web.listen-address, and no .socket unit");
  }
  if (config.mode == Mode::daemon && config.collectors.runonce) config.mode = Mode::runonce;
  if (config.mode == Mode::runonce && config.output_path.empty()) {
    return fail("--exporter.runonce needs --exporter.output (- is standard output)");
  }
  note_idle_flags(config, given);
  return settle_backend(config, given);
}

}  // namespace

Result<Config> parse_command_line(const std::vector<std::string>& arguments) {
  Config config;
  Given given;
  CLI::App app("Prometheus exporter for InfiniBand and RoCE fabrics.", "infiniband_exporter");
  app.footer("Every switch has a --no- form. Durations are written as 500ms, 5s or 1m30s.");
  app.get_formatter()->column_width(48);
  app.set_version_flag("--version", fmt::format("infiniband_exporter, version {} (revision: {})", kVersion, kRevision));
  app.fallthrough()->require_subcommand(0, 1);
  app.add_subcommand("metrics", "Print the metric reference, as Markdown")->callback([&] {
    config.mode = Mode::metrics;
  });
  app.add_subcommand("check", "Say what is wrong; exit 0 fine, 1 warning, 2 critical, 3 unknown")->callback([&] {
    config.mode = Mode::check;
  });
  Flags flags(app);
  add_collector_flags(flags, config, given);
  add_fabric_flags(flags, config);
  add_findings_flags(flags, config);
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
    app.clear();  // The commands take the same flags, so they share the help.
    return print(app.help());
  } catch (const CLI::CallForVersion& version) {
    return print(fmt::format("{}\n", version.what()));
  } catch (const CLI::ParseError& error) {
    return fail("{} (see --help)", error.what());
  }
  return settle(config, given).and_then([&] { return settle_check(config, app); }).map([&] { return config; });
}

}  // namespace ibx::app
