#include "infiniband_exporter/model/physical.h"

#include <algorithm>
#include <cmath>

namespace ibx {
namespace {

// clang-format off
constexpr auto kDownReasons = std::to_array<std::string_view>({
  "", "", "too many bit errors", "block lock was lost", "lane alignment was lost", "FEC lost its synchronisation",
  "the PLL lost its lock", "a FIFO overflowed", "a false SKIP", "too many minor errors", "retransmission timed out",
  "the heartbeat failed", "the credit watchdog fired", "too many link integrity errors", "too many buffer overruns",
  "an out-of-band command", "an out-of-band command, with many bit errors", "an in-band command",
  "an in-band command, with many bit errors", "", "a remote fault", "the peer began to train again",
  "a management command", "the cable was unplugged", "the cable could not be read", "the cable overheated",
  "the cable drew too much current", "the power budget was exceeded", "too many raw bit errors",
  "too many effective bit errors", "too many symbol errors", "credits ran out", "the peer went to sleep",
  "the peer was disabled", "the peer was disabled and locked", "the peer overheated", "the peer was forced down",
  "the peer was reset", "a reset",
});
// clang-format on

std::string describe_reason(std::uint8_t code) {
  if (code <= 1) return "";  // None, and unknown.
  const bool is_known = code < kDownReasons.size() && !kDownReasons[code].empty();
  return is_known ? std::string(kDownReasons[code]) : fmt::format("reason {}", code);
}

}  // namespace

double Monitor::convert(std::uint16_t word) const {
  constexpr int kHighestDbm = 100;
  const int with_sign = static_cast<std::int16_t>(word);
  switch (unit) {
    case Unit::celsius_256ths:
      return with_sign / 256.0;
    case Unit::tenth_millivolts:
      return word / 1e4;
    case Unit::microwatts:
      return word / 1e6;
    case Unit::tenth_microwatts:
      return word / 1e7;
    case Unit::dbm:
      return std::pow(10, std::min(with_sign, kHighestDbm) / 10.0) / 1e3;
    case Unit::two_microamperes:
      break;
  }
  return 2 * multiplier * word / 1e6;
}

std::vector<double> Monitor::values() const {
  std::vector<double> all(count);
  for (std::size_t lane = 0; lane < count; ++lane) all[lane] = (*this)[lane];
  return all;
}

std::vector<double> Monitor::values_in_use() const {
  std::vector<double> used;
  for (std::size_t lane = 0; lane < count; ++lane) {
    if (!is_idle(lane)) used.push_back((*this)[lane]);
  }
  return used;
}

std::string_view to_string(RegisterSet set) {
  constexpr std::array<std::string_view, kRegisterSets.size()> kNames{"phy", "cable", "hardware"};
  return kNames.at(static_cast<std::size_t>(set));
}

std::string_view to_string(PortModule::Type type) {
  constexpr std::array<std::string_view, 5> kNames{"unknown", "active", "optical", "copper", "unplugged"};
  return kNames.at(static_cast<std::size_t>(type));
}

// Firmware shows no light as -40 dBm.
static bool is_dark(double watts) { return watts <= 2e-7; }

double to_dbm(double watts) { return 10 * std::log10(std::max(watts, 1e-7) * 1e3); }

std::optional<double> weakest_dbm(const Monitor& light) {
  const std::vector<double> watts = light.values_in_use();
  return std::ranges::all_of(watts, is_dark) ? std::nullopt : std::optional(to_dbm(std::ranges::min(watts)));
}

bool PortModule::is_wholly_dark() const { return !receive_watts.empty() && !weakest_dbm(receive_watts); }

bool PortModule::can_be_judged() const {
  return type == Type::copper || (!receive_watts.empty() && receive_watts.has_limits());
}

std::string format_light(double watts) { return is_dark(watts) ? "dark" : fmt::format("{:.1f} dBm", to_dbm(watts)); }

// No link stays up with a raw ratio of one in ten. A count with all bits set is no count.
bool makes_sense(const PortPhy& phy) {
  constexpr double kHighestRatio = 0.1;
  const BitCounts& counts = phy.counts;
  const bool has_ratios = std::max({phy.raw_ber, phy.effective_ber, phy.symbol_ber}) < kHighestRatio;
  const std::uint64_t errors =
      std::max({counts.corrected, counts.effective_errors.value_or(0), counts.symbol_errors.value_or(0)});
  return has_ratios && counts.received != UINT64_MAX && errors <= counts.received / 10;
}

// The bounds lie far outside any module's alarm limits, so that a real fault stays within them.
bool makes_sense(const PortModule& module) {
  const auto is_within = [](const Monitor& monitor, double lowest, double highest) {
    const auto fits = [&](double value) { return value >= lowest && value <= highest; };
    const bool limits_fit = monitor.empty() || !monitor.has_limits() || fits(monitor.low());
    return limits_fit && std::ranges::all_of(monitor.values(), fits);
  };
  constexpr double kMostWatts = 0.05;
  return is_within(module.celsius, -60, 127) && is_within(module.volts, 1, 6) &&
         is_within(module.receive_watts, 0, kMostWatts) && is_within(module.transmit_watts, 0, kMostWatts) &&
         is_within(module.bias_amperes, 0, 1);
}

bool makes_sense(const SwitchHardware& hardware) {
  constexpr double kMostRpm = 60'000;
  const auto is_within = [](std::optional<double> celsius, double lowest) {
    return !celsius || (*celsius >= lowest && *celsius <= 200);
  };
  return is_within(hardware.celsius, -40) && is_within(hardware.limit_celsius, 50) &&
         std::ranges::all_of(hardware.fan_rpm, [](const auto& fan) { return fan.second <= kMostRpm; });
}

bool RegisterAgenda::covers(RegisterSet set, const Identity& device) const {
  if (!interval(set)) return false;
  if (set == RegisterSet::hardware) return device.is_switch();
  return device.is_switch() ? switches : hcas && device.is_host();
}

std::optional<BitCounts> BitCounts::since(const BitCounts& earlier) const {
  BitCounts rise{received - earlier.received, corrected - earlier.corrected};
  bool went_down = received < earlier.received || corrected < earlier.corrected;
  for (const auto count : {&BitCounts::effective_errors, &BitCounts::symbol_errors, &BitCounts::retransmitted,
                           &BitCounts::barely_corrected, &BitCounts::rejected}) {
    if (!(this->*count) || !(earlier.*count)) continue;
    went_down = went_down || this->*count < earlier.*count;
    rise.*count = *(this->*count) - *(earlier.*count);
  }
  return went_down ? std::nullopt : std::optional(rise);
}

std::string DownReason::describe(std::string_view this_end, std::string_view far_end) const {
  std::string text = describe_reason(blame == Blame::remote && remote_reason > 1 ? remote_reason : local_reason);
  if (text.empty()) text = describe_reason(remote_reason);
  if (blame == Blame::unknown) return text;
  return fmt::format("{}{}caused at {}", text, text.empty() ? "" : ", ", blame == Blame::local ? this_end : far_end);
}

}  // namespace ibx
