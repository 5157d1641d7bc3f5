#include "infiniband_exporter/formats/ibswinfo.h"

#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
namespace {

// "160d-10:38:53"
std::optional<double> parse_uptime(std::string_view text) {
  const auto days_end = text.find("d-");
  if (days_end == std::string_view::npos) return std::nullopt;
  const auto clock = split(text.substr(days_end + 2), ':');
  if (clock.size() != 3) return std::nullopt;
  double seconds = 0;
  for (const auto& [part, unit] :
       {std::pair(text.substr(0, days_end), 86400), {clock[0], 3600}, {clock[1], 60}, {clock[2], 1}}) {
    const auto count = parse_decimal(part);
    if (!count) return std::nullopt;
    seconds += static_cast<double>(*count) * unit;
  }
  return seconds;
}

class IbswinfoParser {
 public:
  SwitchHardware parse(std::string_view text) {
    for (const std::string_view line : split_lines(text)) {
      if (line.starts_with("---")) supply_ = nullptr;
      if (const auto bar = line.find('|'); bar != std::string_view::npos) {
        value_ = trim(line.substr(bar + 1));
        take(trim(line.substr(0, bar)));
      }
    }
    hardware_.status.error = hardware_.status.error || fields_ == 0;
    return std::move(hardware_);
  }

 private:
  void take(std::string_view key) {
    if (key == "part number") set(hardware_.part_number);
    if (key == "serial number") set(hardware_.serial_number);
    if (key == "PSID") set(hardware_.psid);
    if (key == "firmware version") set(hardware_.firmware);
    if (key == "GUID") hardware_.guid = parse_hex(value_);
    if (key.starts_with("uptime")) hardware_.uptime_seconds = checked(parse_uptime(value_));
    if (key == "temperature (C)") hardware_.celsius = checked(parse_double(value_));
    if (key == "warn threshold (C)") {  // "95/105 (low/high)"
      std::string_view both = value_;
      hardware_.limit_celsius = parse_double(split(next_word(both), '/').back());
    }
    if (key == "fan status") set(supply_ != nullptr ? supply_->fan_status : hardware_.fan_status);
    if (key == "DC power" && supply_ != nullptr) set(supply_->dc_power);
    if (key == "power (W)" && supply_ != nullptr) supply_->watts = checked(parse_double(value_));
    if (consume(key, "PSU")) {
      supply_ = &hardware_.power_supplies[valid_utf8(next_word(key))];
      set(supply_->status);
    } else if (consume(key, "fan#")) {
      if (const auto rpm = checked(parse_double(value_))) hardware_.fan_rpm[valid_utf8(next_word(key))] = *rpm;
    }
  }

  void set(std::string& field) { field = checked(value_.empty() ? std::nullopt : std::optional(value_)).value_or(""); }

  template <class Value>
  std::optional<Value> checked(std::optional<Value> value) {
    ++fields_;
    if (!value) hardware_.status.error = true;
    return value;
  }

  SwitchHardware hardware_;
  SwitchHardware::PowerSupply* supply_ = nullptr;  // Whose lines these are.
  std::string_view value_;
  unsigned fields_ = 0;
};

}  // namespace

SwitchHardware parse_ibswinfo(std::string_view text) { return IbswinfoParser().parse(text); }

}  // namespace ibx::formats
