#include "infiniband_exporter/commands/config_file.h"

#include <unistd.h>

#include <filesystem>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/commands/command_line.h"

namespace ibx::app {
namespace {

constexpr const char* kConfigFlag = "--config.file";

std::optional<bool> parse_switch(const std::string& text) {
  const std::string word = to_lower(text);
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  return std::nullopt;
}

// A program's bare name is left to the search of $PATH.
std::string beside_file(const std::string& value, const std::string& type, const std::string& path) {
  const bool is_path =
      type == "FILE" || type == "DIRECTORY" || (type == "PATH" && value.find('/') != std::string::npos);
  if (!is_path || value.empty() || value == "-") return value;
  return std::filesystem::path(path).parent_path() / value;
}

bool reads_the_fabric(std::string_view key) {
  if (key.starts_with("cluster.")) return true;
  const collectors::Spec* spec = consume(key, "collector.") ? collectors::find_spec(key) : nullptr;
  return spec != nullptr && (spec->about == collectors::About::fabric || spec->about == collectors::About::jobs);
}

}  // namespace

std::shared_ptr<ConfigFile> ConfigFile::add_to(CLI::App& app, Flags& flags, ChosenCommand chosen, app::Config& config) {
  app.set_config(kConfigFlag, kUsualPath, "YAML with these flags' names as keys; the command line wins")
      ->type_name("FILE")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  auto file = std::make_shared<ConfigFile>(app, flags, std::move(chosen), config);
  app.config_formatter(file);
  return file;
}

Result<> ConfigFile::require_readable() const {
  if (app_.count(kConfigFlag) > 0 || ::access(kUsualPath, R_OK) == 0 || errno != EACCES) return {};
  return fail("cannot read {}: {}; --config.file=/dev/null goes without it", kUsualPath, errno_text(EACCES));
}

bool ConfigFile::asks_for_own_reading() const {
  return std::ranges::any_of(app_.parse_order(), [&](const CLI::Option* option) {
    const std::string& name = option->get_single_name();
    if (name == kIntervalFlag.name) return true;
    const bool is_dotted_flag = option->nonpositional() && (name.find('.') != std::string::npos || name == "sudo");
    return is_dotted_flag && !name.starts_with("log.") && !name.starts_with("url.") && name != "config.file";
  });
}

// Returns it under its flag's own name, with a switch's value as "true" or "false".
Result<formats::Setting> ConfigFile::checked(formats::Setting setting, const std::string& path) const {
  const auto& flags = flags_.all();
  const auto positive = setting.key.starts_with("no-") ? flags.find(setting.key.substr(3)) : flags.end();
  const bool is_negated = positive != flags.end() && positive->second.type.empty();
  const auto flag = is_negated ? positive : flags.find(setting.key);
  if (flag == flags.end()) {
    const std::string typed = setting.key.substr(0, 100);
    const auto nearest =
        std::ranges::min_element(flags, {}, [&](const auto& any) { return edit_distance(typed, any.first); });
    return fail("there is no key \"{}\"; the nearest is {}", typed, nearest->first);
  }
  setting.key = flag->first;
  if (!flag->second.is_repeatable && setting.values.size() != 1)
    return fail("{} takes one value, and no list", setting.key);
  if (!flag->second.type.empty()) {
    for (std::string& value : setting.values) value = beside_file(value, flag->second.type, path);
    return setting;
  }
  const auto is_on = parse_switch(setting.values.front());
  if (!is_on) return fail("{} is true or false, and not \"{}\"", setting.key, setting.values.front());
  setting.values = {*is_on != is_negated ? "true" : "false"};
  return setting;
}

bool ConfigFile::applies(const formats::Setting& setting, bool asks_daemon) const {
  const std::string& key = setting.key;
  const CommandSpec* command = chosen_();
  const Audience audience = command != nullptr ? command->audience : kDaemon;
  if (flags_.is_given(key) || setting.values.empty() || (flags_.all().at(key).audience & audience) == 0) return false;
  if (command == nullptr) return true;
  if (is_flag_of_other_commands("--" + key, command->name) || key.starts_with("log.")) return false;
  if (key == "format")
    return std::ranges::any_of(command->formats, [&](Format format) {
      return kFormatNames.at(static_cast<std::size_t>(format)) == setting.values.front();
    });
  if (key == "url") return asks_daemon;
  if (asks_daemon) return key.find('.') == std::string::npos || key.starts_with("url.") || key.starts_with("slurm.");
  // The node check sends no MAD, also on a host whose daemon watches the fabric.
  return app_.count("--no-collector.switch") == 0 || !reads_the_fabric(key);
}

std::vector<CLI::ConfigItem> ConfigFile::from_config(std::istream& /*stream*/) const {
  const bool is_named = app_.count(kConfigFlag) > 0;
  // A dump is another site's fabric, and this one's plan, silences and memory are not for it.
  const bool is_needless = app_.count("--help") + app_.count("--version") > 0 ||
                           (!is_named && (app_.count("--fabric.dump") > 0 || app_.got_subcommand("diff")));
  if (is_needless) return {};
  const std::string path = is_named ? app_.get_config_ptr()->results().back() : kUsualPath;
  const auto text = read_text_file(path, kMebibyte);
  if (!text) throw CLI::ConfigError(text.error().message);
  auto settings = formats::parse_settings(*text);
  if (!settings) throw CLI::ConfigError(fmt::format("{} {}", path, settings.error().message));

  std::map<std::string, std::size_t> lines;
  for (formats::Setting& setting : *settings) {
    auto valid = checked(setting, path);
    if (valid && !lines.emplace(valid->key, setting.line).second)
      valid = fail("{} is set in line {} already", valid->key, lines.at(valid->key));
    if (!valid) throw CLI::ConfigError(fmt::format("{} line {}: {}", path, setting.line, valid.error().message));
    setting = std::move(*valid);
  }

  const bool may_take_url = chosen_() != nullptr && (chosen_()->audience & kProbing) == 0 && !asks_for_own_reading();
  const bool asks_daemon = app_.count("--url") > 0 || (lines.contains("url") && may_take_url);
  std::vector<CLI::ConfigItem> items;
  for (const formats::Setting& setting : *settings) {
    if (!applies(setting, asks_daemon)) continue;
    items.push_back({{}, setting.key, setting.values});
    flags_.all().at(setting.key).origin = fmt::format("{} line {}: {}", path, setting.line, setting.key);
    for (const std::string& value : setting.values)
      config_.file_arguments.push_back(fmt::format("--{}={}", setting.key, value));
    if (setting.key == "state.directory") config_.state_directory_is_of_file = true;
  }
  return items;
}

}  // namespace ibx::app
