#pragma once

#include "infiniband_exporter/commands/flags.h"
#include "infiniband_exporter/formats/settings.h"

namespace ibx::app {

// Gives CLI11 those settings of --config.file that this run has a use for. CLI11 asks for them after it has read the
// command line.
class ConfigFile final : public CLI::Config {
 public:
  static constexpr const char* kUsualPath = "/etc/infiniband_exporter/config.yml";
  using ChosenCommand = std::function<const CommandSpec*()>;

  // Adds the flag --config.file.
  static std::shared_ptr<ConfigFile> add_to(CLI::App& app, Flags& flags, ChosenCommand chosen, app::Config& config);
  ConfigFile(CLI::App& app, Flags& flags, ChosenCommand chosen, app::Config& config)
      : app_(app), flags_(flags), chosen_(std::move(chosen)), config_(config) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& stream) const override;  // Throws CLI::ConfigError.
  std::string to_config(const CLI::App* /*app*/, bool /*defaults*/, bool /*help*/,
                        std::string /*prefix*/) const override {
    return "";
  }

  // CLI11 passes over a usual file that it may not open, and the command would then go without the site's settings.
  Result<> require_readable() const;

  // Whether the command line has a flag that says what to read or how to judge it. A daemon could not follow that.
  bool asks_for_own_reading() const;

 private:
  Result<formats::Setting> checked(formats::Setting setting, const std::string& path) const;
  bool applies(const formats::Setting& setting, bool asks_daemon) const;

  CLI::App& app_;
  Flags& flags_;
  ChosenCommand chosen_;
  app::Config& config_;
};

}  // namespace ibx::app
