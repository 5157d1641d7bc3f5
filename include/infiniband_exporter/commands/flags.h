#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/base/time.h"
#include "infiniband_exporter/commands/commands.h"

namespace ibx::app {

// CLI11 with Prometheus' conventions. Values are parsed here, because CLI11 reads 010 as 8.
class Flags {
 public:
  static constexpr const char* kOwnGroup = "This command";

  explicit Flags(CLI::App& app) : app_(app) {}

  // These two hold for the flags that are added next.
  void group(std::string title, Audience audience) {
    group_ = std::move(title);
    audience_ = audience;
  }
  void audience(Audience audience) { audience_ = audience; }

  struct Info {
    CLI::Option* option = nullptr;
    Audience audience = 0;
    std::string type{};  // Empty for a switch.
    bool is_repeatable = false;
    std::string origin{};  // How an error names it: as a flag, or by its line in the configuration file.
  };
  std::map<std::string, Info>& all() { return flags_; }  // By name, without the dashes.
  bool is_given(const std::string& name) const {
    return app_.count("--" + name) > 0 || (flags_.at(name).type.empty() && app_.count("--no-" + name) > 0);
  }

  // Those whose values are numbers, durations or choices, with their dashes.
  std::set<std::string> impersonal() const {
    std::set<std::string> names = switches_;
    for (const auto& [name, flag] : flags_) {
      const std::string& type = flag.type;
      if (type == "N" || type == "DURATION" || type == "RATIO" || type == "K/N" || type == "GBPS" ||
          type.find('|') != std::string::npos)
        names.insert("--" + name);
    }
    return names;
  }

  void boolean(const std::string& name, const std::string& help, const std::function<void(bool)>& set) {
    // Both forms are flags of their own, run in the order given, so that the last one wins.
    const auto on = [set](std::int64_t count) { set(count > 0); };
    const auto off = [set](std::int64_t count) { set(count <= 0); };
    switches_.insert({"--" + name, "--no-" + name});
    flags_[name] = {app_.add_flag_function("--" + name, on, help)->trigger_on_parse()->group(group_), audience_};
    app_.add_flag_function("--no-" + name, off)->trigger_on_parse()->group("");
  }

  void boolean(const std::string& name, bool& target, const std::string& help) {
    boolean(name, help, [&target](bool value) { target = value; });
  }

  // `set` runs each time that the flag is given.
  void value(const std::string& name, const std::string& type, const std::string& help,
             const std::function<Result<>(const std::string&)>& set) {
    const auto apply = [this, name, set](const CLI::results_t& texts) {
      for (const std::string& text : texts) {
        if (const auto result = set(text); !result)
          throw CLI::ValidationError(flags_.at(name).origin, result.error().message);
      }
      return true;
    };
    CLI::Option* option = app_.add_option("--" + name, apply, help)->take_all()->trigger_on_parse();
    flags_[name] = {option->type_name(type)->group(group_), audience_, type, false, "--" + name};
    takes_value_.insert("--" + name + "=");
  }

  // Its values add up, and the configuration file takes a list for it.
  void repeatable(const std::string& name, const std::string& type, const std::string& help,
                  const std::function<Result<>(const std::string&)>& add) {
    value(name, type, help, add);
    flags_.at(name).is_repeatable = true;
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
    parsed(name, target, "DURATION", help.ends_with(']') ? help : fmt::format("{} [{}]", help, format_duration(target)),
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
  Audience audience_ = 0;
  std::map<std::string, Info> flags_;
  std::set<std::string> takes_value_;
};

}  // namespace ibx::app
