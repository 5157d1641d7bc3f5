#include "infiniband_exporter/commands/command_line.h"

#include "infiniband_exporter/base/embedded.h"
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/config_file.h"
#include "infiniband_exporter/commands/site_directory.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::app {
namespace {

// `flag` is with its dashes.
bool has_own_flag(const CommandSpec& command, const std::string& flag) {
  if (flag == "--url") return (command.audience & kAsking) != 0;
  if (flag == "--format") return !command.formats.empty();
  return std::ranges::any_of(command.flags, [&](const OwnFlag& own) { return flag == fmt::format("--{}", own.name); });
}

// Empty for a flag that every command takes.
std::vector<std::string> commands_taking(const std::string& flag) {
  std::vector<std::string> names;
  for (const CommandSpec& command : all_commands()) {
    if (has_own_flag(command, flag)) names.emplace_back(command.name);
  }
  return names;
}

// A command's own flags are refused elsewhere. All others are taken everywhere, so that one line of options serves the
// daemon and the commands.
Result<> refuse_foreign_flags(const CLI::App& app, std::string_view command) {
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() == 0 || !is_flag_of_other_commands(option->get_name(), command)) continue;
    std::vector<std::string> names = commands_taking(option->get_name());
    const std::string last = names.back();
    names.pop_back();
    return fail("{} belongs to the {}{}{} command", option->get_name(), join(names, ", "), names.empty() ? "" : " or ",
                last);
  }
  return {};
}

Result<> refuse_foreign_format(Format format, const CommandSpec& command) {
  const auto takes = [&](const CommandSpec& any) { return std::ranges::count(any.formats, format) > 0; };
  if (format == Format::text || takes(command)) return {};
  return fail("--format={} belongs to the {} command", kFormatNames.at(static_cast<std::size_t>(format)),
              std::ranges::find_if(all_commands(), takes)->name);
}

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); });
}

// The first flag on the command line that begins with one of these. Empty if there is none.
std::string first_given(const CLI::App& app, std::initializer_list<std::string_view> starts) {
  for (const CLI::Option* option : app.parse_order()) {
    std::string name = "--" + option->get_single_name();
    if (starts_with_any(name, starts)) return name;
  }
  return "";
}

Result<> settle_remote(Config& config, const CommandSpec& command, const CLI::App& app) {
  if (config.urls.empty()) return {};
  if (config.urls.size() > 1 && !command.takes_several_urls) return fail("{} takes one --url", command.name);
  config.remote.url = config.urls.front();
  config.remote.device = config.backend.device;
  config.remote.port = config.backend.port;
  if ((command.audience & kReading) == 0) return {};
  if (config.findings.has_expectation())
    return fail(
        "--findings.expect-ports and --findings.expect-rate do not reach a daemon by --url; give them to the daemon");
  constexpr std::string_view kIdle = "{} has no effect with --url, since the daemon judges by its own flags";
  for (const CLI::Option* option : app.parse_order()) {
    const std::string flag = "--" + option->get_single_name();
    // Without this one a verdict can only be worse. Without any other, it could be OK by mistake.
    if (flag == "--findings.ignore") {
      config.idle_flags.push_back(fmt::format(kIdle, flag));
    } else if (starts_with_any(flag, {"--findings.", "--collector.", "--no-collector.", "--fabric.expected-topology",
                                      "--fabric.shard"})) {
      return fail(kIdle, flag);
    }
  }
  return {};
}

// A second value would replace the first without a word, where the user means both.
Result<> refuse_repeats(const CommandSpec* command, const CLI::App& app) {
  std::vector<std::string> names{"--fabric.dump"};
  if (command != nullptr) {
    names.insert(names.end(), {"--fabric.expected-topology", "--findings.silences"});
    for (const OwnFlag& flag : command->flags) {
      if (!flag.type.empty() && flag.name != kIntervalFlag.name) names.push_back(fmt::format("--{}", flag.name));
    }
  }
  for (const std::string& name : names) {
    const auto times = std::ranges::count(app.parse_order(), app.get_option_no_throw(name));
    if (times > 1) return fail("{} is given {} times, and takes one value", name, times);
  }
  return {};
}

// A dump has no past and no host, and is read through no port. Its routes are judged without a flag, if it has any.
Result<> refuse_beside_dump(const Config& config, const CLI::App& app) {
  if (config.dump_path.empty()) return {};
  std::string flag = first_given(app, {"--state.directory", "--fabric.device", "--fabric.port", "--sudo",
                                       "--collector.routing", "--collector.ibswinfo"});
  for (const std::string& name : collectors::names_of_collectors(collectors::About::this_host)) {
    if (flag.empty()) flag = first_given(app, {"--collector." + name});
  }
  if (flag.empty()) return {};
  return fail("--fabric.dump and {} exclude each other: a dump is judged by itself", flag);
}

// They are about this host's own ports, of which a verdict on other hosts says nothing.
Result<> refuse_expectation_of_others(Config& config, const CLI::App& app) {
  const std::string_view nodes = trim(config.parameters["nodes"]);
  const std::string own = state::own_host_name();
  const bool is_this_host = nodes == own || nodes == own.substr(0, own.find('.'));
  const bool names_others = !config.parameters["job"].empty() || (!nodes.empty() && !is_this_host);
  if (first_given(app, {"--findings.expect-"}).empty() || !names_others || !config.collectors.has("switch")) return {};
  return fail(
      "--findings.expect-ports and --findings.expect-rate judge only this host, and not --nodes or --job; "
      "give other hosts' rates in --fabric.expected-topology");
}

// Each reading sees the fabric anew, and the command's output takes the place of the log.
Result<> settle_command(Config& config, const CommandSpec& command, const CLI::App& app) {
  for (const OwnFlag& flag : command.flags) {
    const std::string name(flag.name);
    if (!flag.may_be_empty && app.count("--" + name) > 0 && trim(config.parameters[name]).empty())
      return fail("--{} is empty", name);
  }
  auto settled = refuse_foreign_format(config.format, command)
                     .and_then([&] { return settle_remote(config, command, app); })
                     .and_then([&] { return refuse_expectation_of_others(config, app); });
  if (!settled || (command.audience & kReading) == 0) return settled;
  config.discovery_ttl = Duration::zero();
  config.window = std::max(config.window, config.check_interval);
  if (app.count("--log.level") == 0) {
    config.log_level = log::Level::warn;
    config.log_conditions = false;
  }
  return {};
}

Result<> settle_backend(Config& config, const Given& given) {
  config.ibswinfo.sudo = given.sudo;
  if (given.is_native()) return {};
  sources::ToolOptions& tools = config.tools.emplace(sources::ToolOptions{.sudo = given.sudo});
  tools.ibnetdiscover = given.ibnetdiscover.value_or(tools.ibnetdiscover);
  tools.perfquery = given.perfquery.value_or(tools.perfquery);
  if (!given.collectors.contains("sm")) config.collectors.enabled.erase("sm");
  for (const std::string& name : config.collectors.enabled) {
    const bool is_native_group =
        name.ends_with(".xmit-discard-details") || name.ends_with(".vl-xmit-wait") || name.ends_with(".fec");
    if (is_native_group || collectors::find_spec(name)->needs_own_mads) {
      return fail("--collector.{} needs the native backend, and the tools backend is selected", name);
    }
  }
  if (config.backend.p_key || config.backend.service_level)
    return fail("--fabric.p-key and --fabric.service-level need the native backend");
  if (config.backend.discovery != BackendOptions::Discovery::native)
    return fail("--fabric.discovery needs the native backend; the tools backend runs ibnetdiscover");
  if (!config.backend.m_key_path.empty()) {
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

Result<> settle_register_sets(Config& config) {
  const collectors::Settings& collectors = config.collectors;
  if (collectors.has("hardware") && collectors.has("ibswinfo"))
    return fail("--collector.hardware serves the series of --collector.ibswinfo; choose one");
  RegisterAgenda& agenda = config.register_sets.agenda;
  agenda.switches = collectors.has("switch");
  agenda.hcas = config.interests.reads(Subject::adapter_counters);
  for (const RegisterSet set : kRegisterSets) {
    const bool is_left_to_script = set == RegisterSet::hardware && collectors.has("ibswinfo");
    if (!config.interests.reads(subject_of(set)) || is_left_to_script) agenda.interval(set).reset();
  }
  config.register_sets.keeps_lane_errors = collectors.has("phy.lanes");
  config.register_sets.keeps_histograms = collectors.has("phy.histogram");
  return {};
}

// A dump has all devices' counters, and says nothing of this host.
Result<> settle_dump(Config& config, Given& given) {
  if (config.dump_path.empty()) return {};
  if (!config.urls.empty()) return fail("--fabric.dump and --url exclude each other; give the dump to that daemon");
  if (given.collectors.contains("switch") && !given.collectors["switch"])
    return fail("--fabric.dump needs --collector.switch");
  given.collectors.emplace("hca", true);
  given.collectors["ibswinfo"] = false;
  for (const std::string& name : collectors::names_of_collectors(collectors::About::this_host))
    given.collectors[name] = false;
  given.backend = BackendChoice::native;
  config.state_directory.clear();
  config.state_directory_is_of_file = false;
  config.check_interval = Duration::zero();
  return {};
}

Result<> settle(Config& config, Given& given) {
  if (auto dump = settle_dump(config, given); !dump) return dump;
  config.collectors.enabled = collectors::resolve_enabled(given.collectors, given.disable_defaults);
  config.host.roce = config.collectors.has("roce");
  config.backend.sysfs = config.host.sysfs;
  // A dump is often a customer's, and is looked at on a laptop.
  if (config.listen_addresses.empty())
    config.listen_addresses = {config.dump_path.empty() ? ":9315" : "127.0.0.1:9315"};
  if (given.systemd_socket) {
    return fail("--web.systemd-socket is not supported; use --web.listen-address, and no .socket unit");
  }
  if (config.mode == Mode::daemon && config.collectors.runonce) config.mode = Mode::runonce;
  if (config.mode == Mode::runonce && config.output_path.empty()) {
    return fail("--exporter.runonce needs --exporter.output (- is standard output)");
  }
  if (config.findings.has_expectation() && !config.collectors.has("host") && !config.collectors.has("roce") &&
      config.mode == Mode::command)
    return fail("--findings.expect-ports and --findings.expect-rate need --collector.host");
  if (!config.probe.listen_address.empty() && config.probe.allowed.empty())
    return fail("--probe.listen-address needs --probe.allow, with the networks whose probes are to be answered");
  note_idle_flags(config, given);
  return settle_backend(config, given).and_then([&] {
    settle_interests(config, given);
    return settle_register_sets(config);
  });
}

// `check` may be a cron job that compares with its run before. Its flags tell that job from somebody who looks.
std::optional<std::string> writer_name_of(const Config& config, const CommandSpec& command, const CLI::App& app) {
  if (command.name != "check" || config.state_directory_is_of_file) return std::nullopt;
  std::set<std::string> flags;
  for (const CLI::Option* option : app.parse_order()) {
    const std::string name = option->get_single_name();
    if (!starts_with_any(name, {"format", "verbose", "job", "nodes", "log.", "state.directory", "findings.silences"}))
      flags.insert(name + "=" + join(option->results(), ","));
  }
  return "check " + join({flags.begin(), flags.end()}, " ");
}

void settle_state(Config& config, const Given& given, const CommandSpec* command, const CLI::App& app,
                  bool asks_for_own_reading) {
  if (command != nullptr && !given.state_write) config.state_writer = writer_name_of(config, *command, app);
  if (!config.state_directory_is_of_file) return;
  const bool asks_daemon =
      command != nullptr && command->asks_own_daemon && !asks_for_own_reading && config.urls.empty();
  if (const auto url = asks_daemon ? find_daemon(config.state_directory) : std::nullopt) {
    config.urls = {config.remote.url = *url};
  } else if (command == nullptr || (command->audience & kReading) != 0) {
    drop_directory_out_of_reach(config);
  }
}

std::string help_for(const CommandSpec& command, CLI::App& app, Flags& flags) {
  const std::string listed = fmt::format(
      " {} {} ", command.takes_dumps ? "" : "fabric.dump fabric.device state.directory", command.common_flags);
  for (const auto& [name, flag] : flags.all()) {
    const bool is_daemons = (flag.audience & kDaemon) != 0 || name == "state.write";
    const bool is_listed =
        !is_daemons || (command.audience & kReading) == 0 || listed.find(" " + name + " ") != std::string::npos;
    if ((flag.audience & command.audience) == 0 || !is_listed || is_flag_of_other_commands("--" + name, command.name))
      flag.option->group("");
  }
  for (const OwnFlag& own : command.flags)
    app.get_option(fmt::format("--{}", own.name))->description(std::string(own.help));
  std::string formats = "text";
  for (const Format format : command.formats)
    formats += fmt::format("|{}", kFormatNames.at(static_cast<std::size_t>(format)));
  app.get_option("--format")->type_name(formats);
  if (command.audience == 0) app.get_config_ptr()->group("");
  const char* footer =
      (command.audience & kReading) != 0 ? "\nIt also takes the daemon's flags: see infiniband_exporter --help.\n" : "";
  app.get_version_ptr()->group("");
  app.get_help_ptr()->group("");
  const auto formatter = std::static_pointer_cast<CLI::Formatter>(app.get_formatter());
  return fmt::format("{}.\nUsage: infiniband_exporter {}{}{}{}\n\nExamples:\n{}{}{}", command.summary, command.name,
                     command.audience != 0 ? " [OPTIONS]" : "", command.operands.empty() ? "" : " ", command.operands,
                     command.examples, formatter->make_groups(&app, CLI::AppFormatMode::Normal), footer);
}

void add_commands(CLI::App& app, Config& config) {
  for (const CommandSpec& command : all_commands()) {
    CLI::App* own = app.add_subcommand(std::string(command.name), std::string(command.summary));
    std::string_view operands = command.operands;
    for (std::string_view name = next_word(operands); !name.empty(); name = next_word(operands)) {
      if (name.ends_with("...]")) {
        own->add_option("FILE", config.files);
        continue;
      }
      const bool is_optional = consume(name, "[");
      name.remove_suffix(is_optional ? 1 : 0);
      own->add_option(std::string(name), config.parameters[to_lower(name)])->required(!is_optional);
    }
  }
}

}  // namespace

bool is_flag_of_other_commands(const std::string& flag, std::string_view command) {
  const std::vector<std::string> takers = commands_taking(flag);
  return !takers.empty() && std::ranges::count(takers, command) == 0;
}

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
  config.arguments = arguments;
  add_commands(app, config);
  const auto chosen = [&]() -> const CommandSpec* {
    const auto found = std::ranges::find_if(
        all_commands(), [&](const CommandSpec& command) { return app.got_subcommand(std::string(command.name)); });
    return found != all_commands().end() ? &*found : nullptr;
  };
  Flags flags(app);
  add_flags(flags, config, given);
  const auto file = ConfigFile::add_to(app, flags, chosen, config);

  const auto print = [&](std::string text) {
    config.mode = Mode::print;
    config.text_to_print = std::move(text);
    return config;
  };
  try {
    flags.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    if (chosen() != nullptr) return print(help_for(*chosen(), app, flags));
    for (const auto& [name, flag] : flags.all()) {
      if ((flag.audience & kDaemon) == 0) flag.option->group("");
    }
    return print(app.help());
  } catch (const CLI::CallForVersion& version) {
    return print(fmt::format("{}\n", version.what()));
  } catch (const CLI::ConfigError& error) {
    return fail("{}", error.what());
  } catch (const CLI::ExtrasError& error) {
    const std::vector<std::string> extras = app.remaining(/*recurse=*/true);
    const bool is_operand =
        chosen() != nullptr && !chosen()->operands.empty() && !extras.empty() && !extras.front().starts_with('-');
    return fail("{}{} (see --help)", error.what(), is_operand ? "; a name with a space in it needs quotes" : "");
  } catch (const CLI::ParseError& error) {
    return fail("{} (see --help)", error.what());
  }
  config.impersonal_flags = flags.impersonal();
  if (const CommandSpec* command = chosen()) {
    config.mode = Mode::command;
    config.command = command->name;
    if (app.count("--interval") == 0) config.check_interval = command->interval;
    if (command->takes_dumps && !std::exchange(config.dump_path, config.parameters.at("new")).empty())
      return fail("{} takes its dumps as OLD and NEW, and no --fabric.dump", command->name);
    if (command->prepare != nullptr) command->prepare(config, given.collectors, given.is_native());
  }
  config.backend.discovery_may_go_on = app.count("--ibnetdiscover.timeout") == 0;
  return file->require_readable()
      .and_then([&] { return refuse_foreign_flags(app, config.command); })
      .and_then([&] { return refuse_repeats(chosen(), app); })
      .and_then([&] { return refuse_beside_dump(config, app); })
      .and_then([&] { return settle(config, given); })
      .and_then([&] { return chosen() != nullptr ? settle_command(config, *chosen(), app) : Result<>(); })
      .map([&] {
        settle_state(config, given, chosen(), app, file->asks_for_own_reading());
        return config;
      });
}

}  // namespace ibx::app
