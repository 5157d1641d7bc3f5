#include <cmath>

#include "infiniband_exporter/analysis/checks/bit_errors.h"
#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"

// Bit errors, optics and the switches' own health. docs/findings.md gives the source of each limit.
namespace ibx::analysis::checks {
namespace {

using state::ModuleRecord;
using state::PhyRecord;
using state::PhysicalRecord;

constexpr double kUsualLimitCelsius = 105;

// Why an end reports nothing, for the list of checks that were skipped.
void note_silence(const state::Link& link, const state::LinkEnd& end, RegisterSet set, CheckResult& result) {
  if (end.is_in_topology()) {
    if (end.registers != nullptr && end.registers->status(set).outcome == RegisterStatus::Outcome::ignored)
      result.skip = {.reason = "no device answers for its registers; does the fabric need --fabric.vs-key-file?"};
  } else if (const std::string& failure = end.own.cable->failures.at(static_cast<std::size_t>(set)); !failure.empty()) {
    result.skip = {.reason = failure};
    result.left_out.push_back(fmt::format("{}: {}", link.place_of_end(0).describe(), failure));
  }
}

// Calls `judge` for each end that has that set of registers. It returns the evidence of a fault, "" for none, or
// nothing if it could not tell.
template <class Judge>
void judge_ends(const CheckContext& context, const state::Link& link, RegisterSet set, CheckResult& result,
                Judge judge) {
  const Finding* standing = result.standing.empty() ? nullptr : result.standing_at(link.key());
  std::vector<std::string> faults;
  Guid reporting_end = 0;
  bool is_read = link.is_up();
  for (const state::LinkEnd& end : std::span(link.ends).first(link.is_on_fabric() ? 2 : 1)) {
    const bool has_shown_it = standing != nullptr && standing->reporting_end == end.guid();
    if (!context.table.reads_registers(end, set)) {
      const bool is_left_out = end.is_in_topology() ? is_unicast(context.topology().devices[end.index].lid)
                                                    : context.world.watch.parts.fabric && !end.own.is_ethernet();
      if (has_shown_it && is_left_out) result.end(link.key(), EndReason::disabled);
      is_read = is_read && !has_shown_it;
      continue;
    }
    if (!link.is_up()) continue;
    note_silence(link, end, set, result);
    const std::optional<std::string> evidence = end.registers != nullptr ? judge(link, end) : std::nullopt;
    // Without a reporting end the finding is of both ends, or from an earlier format, and every end has to show health.
    const bool lacks_registers =
        end.registers != nullptr && end.registers->status(set).outcome == RegisterStatus::Outcome::lacking;
    const bool is_needed = has_shown_it || (standing != nullptr && standing->reporting_end == 0 && !lacks_registers);
    is_read = is_read && (evidence || !is_needed);
    if (evidence) result.judged();
    if (!evidence || evidence->empty()) continue;
    reporting_end = faults.empty() ? end.guid() : 0;
    faults.push_back(link.is_on_fabric()
                         ? fmt::format("{}, at {}", *evidence, place_of(*end.device, end.number).describe())
                         : *evidence);
  }
  if (standing != nullptr && is_read) result.end(link.key(), EndReason::repaired);
  if (!faults.empty()) result.fault(link.place(), join(faults, "; "), {}, reporting_end);
}

template <class Judge>
void for_each_end_with_registers(const CheckContext& context, RegisterSet set, CheckResult& result, Judge judge) {
  for (const Place::Key& key : context.own_ports_on_fabric) result.end(key, EndReason::superseded);
  result.has_left_links_out = !context.pass->is_whole();
  for (const state::Link& link : context.visited_links) {
    if (link.presence != state::Link::Presence::lost) judge_ends(context, link, set, result, judge);
  }
}

std::uint16_t model_at(const CheckContext& context, const state::LinkEnd& end) {
  if (end.is_in_topology()) return context.topology().devices[end.index].model;
  return static_cast<std::uint16_t>(parse_hex(split(end.own.adapter->device->pci_model, ':').back()).value_or(0));
}

template <class Format>
void judge_monitor(std::string_view quantity, const Monitor& monitor, Format format, std::vector<std::string>& alarms) {
  const double low = monitor.low();
  const double high = monitor.high();
  for (std::size_t lane = 0; lane < monitor.count && high > low; ++lane) {
    const double value = monitor[lane];
    if ((value >= low && value <= high) || monitor.is_idle(lane)) continue;
    alarms.push_back(fmt::format("{}{} is {} (limit {})", quantity,
                                 monitor.count > 1 ? fmt::format(" of lane {}", lane) : "", format(value),
                                 format(value < low ? low : high)));
  }
}

// Ports that share a module share its temperature and voltage, and the first with a link reports them.
bool is_first_in_module(const PhysicalRecord& record, const ModuleRecord& module) {
  return module.serial_number.empty() || std::none_of(record.modules.data(), &module, [&](const ModuleRecord& other) {
           return other.is_current && other.serial_number == module.serial_number && !other.celsius.empty() &&
                  !module.celsius.empty() &&
                  (other.celsius[0] > other.celsius.high()) == (module.celsius[0] > module.celsius.high());
         });
}

std::string judge_module(const PhysicalRecord& record, const ModuleRecord& module) {
  std::vector<std::string> alarms;
  judge_monitor(
      "the temperature", module.celsius, [](double value) { return fmt::format("{:.0f} °C", value); }, alarms);
  judge_monitor("the voltage", module.volts, [](double value) { return fmt::format("{:.2f} V", value); }, alarms);
  if (!alarms.empty() && !is_first_in_module(record, module)) alarms.clear();
  judge_monitor("the received light", module.receive_watts, format_light, alarms);
  judge_monitor("the sent light", module.transmit_watts, format_light, alarms);
  judge_monitor(
      "the laser's bias", module.bias_amperes, [](double value) { return fmt::format("{:.1f} mA", value * 1e3); },
      alarms);
  return join_some(alarms, 3);
}

// A switch that answers has power. A director's modules, which have no supplies of their own, show all in ERROR. And a
// firmware of 0 means that the registers were not really read.
bool has_true_supplies(const SwitchHardware& hardware) {
  const bool are_all_dead = std::ranges::all_of(hardware.power_supplies, [](const auto& entry) {
    return entry.second.status == "ERROR" || entry.second.dc_power == "ERROR";
  });
  const bool lacks_firmware =
      !hardware.firmware.empty() && hardware.firmware.find_first_not_of("0.") == std::string::npos;
  return !hardware.supplies_are_guessed && !are_all_dead && !lacks_firmware;
}

std::vector<std::string> faults_of(const SwitchHardware& hardware) {
  std::vector<std::string> faults;
  for (const auto& [id, supply] : hardware.power_supplies) {
    if (!has_true_supplies(hardware)) break;
    if (supply.status == "ERROR" || supply.dc_power == "ERROR") {
      faults.push_back(fmt::format("power supply {} has failed, or has no power", id));
    } else if (supply.fan_status == "ERROR") {
      faults.push_back(fmt::format("the fan of power supply {} has failed", id));
    }
  }
  const std::size_t count = faults.size();
  const bool any_turns = std::ranges::any_of(hardware.fan_rpm, [](const auto& fan) { return fan.second > 0; });
  for (const auto& [id, rpm] : hardware.fan_rpm) {
    if (rpm == 0 && any_turns) faults.push_back(fmt::format("fan {} stands still", id));
  }
  if (faults.size() == count && hardware.fan_status == "ERROR")
    faults.emplace_back(hardware.has_slow_fan ? "a fan is too slow" : "a fan is outside its limits");
  return faults;
}

}  // namespace

void link_ber(const CheckContext& context, CheckResult& result) {
  for_each_end_with_registers(
      context, RegisterSet::phy, result, [&](const state::Link& link, const state::LinkEnd& end) {
        const PhyRecord* phy = end.phy();
        if (phy != nullptr && phy->is_current && !result.ran)
          result.skip =
              phy->ethernet ? kNeedsTwoReadings : Skip{.reason = "the links have counted for less than ten minutes"};
        const ModuleRecord* module = end.module();
        const LinkKind kind{link.rate.speed, model_at(context, end),
                            module != nullptr && module->type == PortModule::Type::copper};
        return phy != nullptr && phy->is_current ? judge_bit_errors(*phy, kind, context.options) : std::nullopt;
      });
}

void cable_alarm(const CheckContext& context, CheckResult& result) {
  for_each_end_with_registers(
      context, RegisterSet::cable, result, [&](const state::Link& link, const state::LinkEnd& end) {
        const ModuleRecord* module = end.module();
        if (module == nullptr || !module->is_current || module->is_wholly_dark()) return std::optional<std::string>();
        std::optional<std::string> alarms = judge_module(*end.registers, *module);
        // A temperature that is in range says nothing of the light.
        if (alarms->empty() && !module->can_be_judged() && result.standing_at(link.key()) == nullptr) alarms.reset();
        return alarms;
      });
}

void cable_fading(const CheckContext& context, CheckResult& result) {
  constexpr double kWarningDays = 14;
  constexpr double kClearingDays = 28;  // A forecast wavers, and the finding must not.
  for_each_end_with_registers(
      context, RegisterSet::cable, result,
      [&](const state::Link& link, const state::LinkEnd& end) -> std::optional<std::string> {
        const ModuleRecord* module = end.module();
        if (module == nullptr || !module->is_current || !module->light.can_tell()) return std::nullopt;
        const auto days = module->light.days_to_limit(context.world.time);
        if (!days) return "";
        if (*days > (result.standing_at(link.key()) != nullptr ? kClearingDays : kWarningDays)) return "";
        return fmt::format("the received light loses {:.1f} dB a week, and reaches its limit of {} in about {}",
                           7 * module->light.db_lost_a_day, format_light(module->receive_watts.low()),
                           counted(std::max(1L, std::lround(*days)), "day", "days"));
      });
}

void switch_hardware(const CheckContext& context, CheckResult& result) {
  for (const Device& device : context.topology().devices) {
    if (!context.world.reads_registers(RegisterSet::hardware, device)) continue;
    const auto found = context.world.hardware.find(device.guid);
    if (found == context.world.hardware.end() || !found->second->has_health()) continue;
    result.examined({device.guid});
    const SwitchHardware& hardware = *found->second;
    std::vector<std::string> faults = faults_of(hardware);
    const double limit = hardware.limit_celsius.value_or(kUsualLimitCelsius);
    const bool is_too_hot = hardware.celsius >= limit;
    if (is_too_hot)
      faults.insert(faults.begin(),
                    fmt::format("its chip is at {:.0f} °C (limit {:.0f} °C)", *hardware.celsius, limit));
    if (!faults.empty())
      result.fault(place_of(device), join_some(faults), is_too_hot ? Severity::critical : Severity::warning);
  }
}

}  // namespace ibx::analysis::checks
