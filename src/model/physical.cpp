#include "infiniband_exporter/model/physical.h"

#include <algorithm>
#include <cmath>

namespace ibx {
namespace {

// clang-format off
constexpr auto kFallReasons = std::to_array<std::string_view>({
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
  const bool is_known = code < kFallReasons.size() && !kFallReasons[code].empty();
  return is_known ? std::string(kFallReasons[code]) : fmt::format("reason {}", code);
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

std::string_view to_string(Survey survey) {
  constexpr std::array<std::string_view, kSurveys.size()> kNames{"phy", "cable", "hardware"};
  return kNames.at(static_cast<std::size_t>(survey));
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

std::string format_light(double watts) { return is_dark(watts) ? "dark" : fmt::format("{:.1f} dBm", to_dbm(watts)); }

bool SurveyAgenda::covers(Survey survey, const Identity& device) const {
  if (!interval(survey)) return false;
  if (survey == Survey::hardware) return device.is_switch();
  return device.is_switch() ? switches : hcas && device.is_host();
}

std::optional<BitCounts> BitCounts::since(const BitCounts& earlier) const {
  BitCounts rise{received - earlier.received, corrected - earlier.corrected};
  bool fell = received < earlier.received || corrected < earlier.corrected;
  for (const auto count : {&BitCounts::effective_errors, &BitCounts::symbol_errors, &BitCounts::retransmitted,
                           &BitCounts::barely_corrected, &BitCounts::rejected}) {
    if (!(this->*count) || !(earlier.*count)) continue;
    fell = fell || this->*count < earlier.*count;
    rise.*count = *(this->*count) - *(earlier.*count);
  }
  return fell ? std::nullopt : std::optional(rise);
}

std::string DownReason::describe(std::string_view this_end, std::string_view far_end) const {
  std::string text = describe_reason(blame == Blame::remote && remote_reason > 1 ? remote_reason : local_reason);
  if (text.empty()) text = describe_reason(remote_reason);
  if (blame == Blame::unknown) return text;
  return fmt::format("{}{}caused at {}", text, text.empty() ? "" : ", ", blame == Blame::local ? this_end : far_end);
}

}  // namespace ibx
