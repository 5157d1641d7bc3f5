#include <cmath>

#include "infiniband_exporter/analysis/bit_errors.h"
#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/base/text.h"

// Bit errors, optics and the switches' own health. docs/findings.md gives the source of each limit.
namespace ibx::analysis::checks {
namespace {

using state::ModuleRecord;
using state::PhyRecord;
using state::PhysicalRecord;

constexpr double kUsualLimitCelsius = 105;

// One end of a link that is up, on the fabric or at this host.
struct SurveyedEnd {
  const PhysicalRecord& record;
  unsigned port;
  Place::Key cable;
  Speed speed;
  std::uint16_t model;
};

template <class Judge>
void judge_own_cables(const Scene& scene, Survey survey, CheckResult& result, Judge judge) {
  for (const state::LocalCable& cable : scene.own_cables) {
    const Place::Key key = cable.place.key();
    if (!state::is_surveyed(scene.world, cable, survey)) {
      if (scene.world.watch.parts.fabric && !cable.port->is_ethernet()) result.end(key, EndReason::disabled);
      continue;
    }
    if (!cable.has_link()) continue;
    const std::string& failure = cable.record->failures.at(static_cast<std::size_t>(survey));
    if (!failure.empty()) {
      result.skip = {.reason = failure};
      result.left_out.push_back(fmt::format("{}: {}", cable.place.near_end().describe(), failure));
    }
    const auto model = parse_hex(split(cable.device->pci_model, ':').back()).value_or(0);
    const auto evidence = judge(SurveyedEnd{cable.physical(), cable.port->number, key,
                                            cable.port->infiniband_rate().speed, static_cast<std::uint16_t>(model)});
    if (evidence) result.examined(key);
    if (evidence && !evidence->empty()) result.fault(cable.place, *evidence);
  }
}

// Calls `judge` for each end of a link that is up, if its device has that survey's registers. It returns the evidence
// of a fault, "" for none, or nothing if it could not tell.
template <class Judge>
void for_each_surveyed_end(const Scene& scene, Survey survey, CheckResult& result, Judge judge) {
  judge_own_cables(scene, survey, result, judge);
  for (const Link& link : scene.all_links()) {
    const Place::Key key{link.near.device->guid, link.near.port->number};
    const Finding* standing = result.standing_at(key);
    std::vector<std::string> faults;
    Guid witness = 0;
    bool is_read = !scene.world.is_down(link);
    for (const End& end : {link.near, link.far}) {
      const bool has_shown_it = standing != nullptr && standing->witness == end.device->guid;
      if (!scene.world.surveys(survey, *end.device)) {
        if (has_shown_it && is_unicast(end.device->lid)) result.end(key, EndReason::disabled);
        is_read = is_read && !has_shown_it;
        continue;
      }
      const PhysicalRecord* record = scene.world.find_physical(end.device->guid);
      const auto outcome = record != nullptr ? record->status(survey).outcome : SurveyStatus::Outcome::not_asked;
      const auto evidence =
          record != nullptr && !scene.world.is_down(link)
              ? judge(SurveyedEnd{*record, end.port->number, key, end.port->rate.speed, end.device->model})
              : std::nullopt;
      if (outcome == SurveyStatus::Outcome::ignored)
        result.skip = {.reason = "no device answers for its registers; does the fabric need --fabric.vs-key-file?"};
      // Without a witness the finding is of both ends, or from an earlier format, and every end has to show health.
      const bool is_needed =
          has_shown_it || (standing != nullptr && standing->witness == 0 && outcome != SurveyStatus::Outcome::lacking);
      is_read = is_read && (evidence || !is_needed);
      if (evidence) result.judged();
      if (!evidence || evidence->empty()) continue;
      witness = faults.empty() ? end.device->guid : 0;
      faults.push_back(fmt::format("{}, at {}", *evidence, place_of(*end.device, end.port->number).describe()));
    }
    if (is_read) result.end(key, EndReason::repaired);
    if (!faults.empty()) result.fault(place_of(link), join(faults, "; "), {}, witness);
  }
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

void link_ber(const Scene& scene, CheckResult& result) {
  for_each_surveyed_end(scene, Survey::phy, result, [&](const SurveyedEnd& end) {
    const PhyRecord* phy = end.record.find_phy(end.port);
    if (phy != nullptr && phy->is_current)
      result.skip =
          phy->ethernet ? kNeedsTwoReadings : Skip{.reason = "the links have counted for less than ten minutes"};
    const ModuleRecord* module = end.record.find_module(end.port);
    const LinkKind kind{end.speed, end.model, module != nullptr && module->type == PortModule::Type::copper};
    return phy != nullptr && phy->is_current ? judge_bit_errors(*phy, kind, scene.options) : std::nullopt;
  });
}

void cable_alarm(const Scene& scene, CheckResult& result) {
  for_each_surveyed_end(scene, Survey::cable, result, [&](const SurveyedEnd& end) {
    const ModuleRecord* module = end.record.find_module(end.port);
    if (module == nullptr || !module->is_current) return std::optional<std::string>();
    // No link is up without any light. It has just gone down, and link_down will tell.
    const bool is_dark = !module->receive_watts.empty() && !weakest_dbm(module->receive_watts);
    return is_dark ? std::nullopt : std::optional(judge_module(end.record, *module));
  });
}

void cable_fading(const Scene& scene, CheckResult& result) {
  constexpr double kWarningDays = 14;
  constexpr double kClearingDays = 28;  // A forecast wavers, and the finding must not.
  for_each_surveyed_end(scene, Survey::cable, result, [&](const SurveyedEnd& end) -> std::optional<std::string> {
    const ModuleRecord* module = end.record.find_module(end.port);
    if (module == nullptr || !module->is_current || !module->light.can_tell()) return std::nullopt;
    const auto days = module->light.days_to_limit(scene.world.time);
    if (!days) return "";
    if (*days > (result.standing_at(end.cable) != nullptr ? kClearingDays : kWarningDays)) return "";
    return fmt::format("the received light loses {:.1f} dB a week, and reaches its limit of {} in about {}",
                       7 * module->light.db_lost_a_day, format_light(module->receive_watts.low()),
                       counted(std::max(1L, std::lround(*days)), "day", "days"));
  });
}

void switch_hardware(const Scene& scene, CheckResult& result) {
  for (const Device& device : scene.topology().devices) {
    if (!scene.world.surveys(Survey::hardware, device)) continue;
    const auto found = scene.world.hardware.find(device.guid);
    if (found == scene.world.hardware.end() || !found->second->tells_health()) continue;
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
