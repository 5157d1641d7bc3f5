#include "infiniband_exporter/fabric/ibswinfo.h"

#include <algorithm>

#include "infiniband_exporter/base/subprocess.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::fabric {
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

class Parser {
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

SwitchHardware parse_ibswinfo(std::string_view text) { return Parser().parse(text); }

IbswinfoRunner::~IbswinfoRunner() {
  stopping_ = true;
  wait();
}

void IbswinfoRunner::wait() {
  if (thread_.joinable()) thread_.join();
}

void IbswinfoRunner::refresh(const FabricReading& fabric) {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() < next_round_) return;
  next_round_ = Time::max();
  std::vector<DeviceIndex> switches;
  for (DeviceIndex index = 0; index < fabric.topology->devices.size(); ++index) {
    const Device& device = fabric.topology->devices[index];
    if (device.is_switch() && is_unicast(device.lid) && fabric.owns(device)) switches.push_back(index);
  }
  std::erase_if(results_, [&](const auto& entry) { return !fabric.topology->find(entry.first); });
  wait();
  thread_ = std::thread([this, topology = fabric.topology, switches] { run_round(*topology, switches); });
}

std::map<Guid, SwitchHardware> IbswinfoRunner::results() const {
  const std::scoped_lock lock(mutex_);
  return results_;
}

void IbswinfoRunner::run_round(const Topology& topology, const std::vector<DeviceIndex>& switches) {
  std::string first_failure;
  run_parallel(switches.size(), options_.max_concurrent, [&](std::size_t job) {
    if (stopping_) return;
    const Device& device = topology.devices[switches[job]];
    const Time started = Clock::now();
    const CommandOutput output = run_command({.argv = {options_.path, "-d", fmt::format("lid-{}", device.lid)},
                                              .sudo = options_.sudo,
                                              .timeout = options_.timeout,
                                              .cancelled = [this] { return stopping_.load(); }});
    const bool timed_out = output.error && output.error->cause == Error::Cause::timed_out;
    SwitchHardware hardware = parse_ibswinfo(timed_out ? "" : output.out);
    // A round can take an hour, and the LID may have passed to another switch meanwhile.
    const auto answerer = topology.find(hardware.guid.value_or(device.guid));
    const bool wrong_switch = answerer && *answerer != switches[job];
    if (wrong_switch) hardware = {};
    hardware.time = Clock::now();
    hardware.status = {.duration = hardware.time - started,
                       .error = !timed_out && (hardware.status.error || output.error || wrong_switch),
                       .timeout = timed_out};
    const std::scoped_lock lock(mutex_);
    if (output.error && first_failure.empty())
      first_failure = fmt::format("{}: {}", device.name, output.error->message);
    results_[device.guid] = std::move(hardware);
  });
  if (!stopping_) failing_.report(first_failure);
  const std::scoped_lock lock(mutex_);
  next_round_ = Clock::now() + options_.refresh_interval;
}

}  // namespace ibx::fabric
