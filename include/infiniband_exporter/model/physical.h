#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/model/hardware.h"

// What a device's access registers say of its links, its cables and itself.
namespace ibx {

// Each is read at a cadence of its own.
enum class RegisterSet : std::uint8_t { phy, cable, hardware };
inline constexpr std::array kRegisterSets{RegisterSet::phy, RegisterSet::cable, RegisterSet::hardware};
std::string_view to_string(RegisterSet set);

// Which devices have their registers read, and how often.
struct RegisterAgenda {
  std::array<std::optional<Duration>, kRegisterSets.size()> intervals{};  // None: off.
  bool switches = false;
  bool hcas = false;

  std::optional<Duration>& interval(RegisterSet set) { return intervals[static_cast<std::size_t>(set)]; }
  const std::optional<Duration>& interval(RegisterSet set) const { return intervals[static_cast<std::size_t>(set)]; }
  bool empty() const { return !intervals[0] && !intervals[1] && !intervals[2]; }
  bool covers(RegisterSet set, const Identity& device) const;
};

struct RegisterStatus {
  enum class Outcome : std::uint8_t {
    not_asked,
    read,
    lacking,  // It says that it has no such registers.
    ignored,  // It has never answered, which some devices without them do, and those that want a key.
    silent,   // It has answered before.
    wrong_device,
  };

  Outcome outcome = Outcome::not_asked;
  Time time{};
  Duration duration{};

  // It gave answers that make no sense: for these ports, or for the whole switch under 0.
  std::vector<std::uint8_t> garbled{};

  bool has_failed() const { return outcome == Outcome::silent || outcome == Outcome::wrong_device; }
};

// Since the device last cleared them, or between two readings.
struct BitCounts {
  std::uint64_t received = 0;
  std::uint64_t corrected = 0;
  std::optional<std::uint64_t> effective_errors{};  // What FEC left.
  std::optional<std::uint64_t> symbol_errors{};     // What retransmission left too.
  std::optional<std::uint64_t>
      retransmitted{};  // Codewords that this port sent again, so errors of the other direction.
  std::optional<std::uint64_t> barely_corrected{};  // Codewords that took four fifths of what FEC can repair.
  std::optional<std::uint64_t>
      rejected{};  // Codewords that this port had sent again. Absent on a link without retransmission.

  std::optional<BitCounts> since(const BitCounts& earlier) const;  // None if they were cleared meanwhile.
};

struct PortPhy {
  // What an Ethernet driver reports. It has no ratios, and does not say since when it has counted.
  struct Ethernet {
    std::string_view fec{};     // "none", "rs", "baser" or "llrs". Empty if it is not reported.
    bool has_received = false;  // Otherwise the bits are reckoned from the link's speed.
    bool has_corrected = false;
  };
  std::uint8_t number = 0;
  BitCounts counts{};
  Duration since_clear{};
  std::optional<double> raw_ber{};
  std::optional<double> effective_ber{};
  std::optional<double> symbol_ber{};
  std::optional<std::uint8_t> highest_bin{};
  std::vector<std::uint64_t> lane_errors{};
  std::vector<std::uint64_t> histogram{};
  bool has_counts = true;                  // A dump has only the ratios.
  std::optional<std::uint8_t> fec_mode{};  // As in PortInfoExtended. Only a dump reports it.
  std::optional<Ethernet> ethernet{};
};

// One quantity of a module, for each of the port's lanes or once, and the module's own alarm limits. It keeps the
// module's 16-bit words, because a large fabric has a hundred thousand of these.
struct Monitor {
  enum class Unit : std::uint8_t {
    celsius_256ths,
    tenth_millivolts,
    microwatts,
    dbm,
    two_microamperes,
    tenth_microwatts
  };
  static constexpr std::size_t kMostLanes = 8;
  static constexpr std::uint16_t kDarkestWord = 10;  // -30 dBm, or 20 µA.

  Unit unit = Unit::microwatts;
  std::uint8_t multiplier = 1;
  std::uint8_t count = 0;            // 0 if the module does not measure it.
  bool may_have_idle_lanes = false;  // It has all lanes of the module, and it is not known which are the port's.
  std::array<std::uint16_t, kMostLanes> words{};
  std::uint16_t low_word = 0;
  std::uint16_t high_word = 0;

  // These are in degrees, volts, watts or amperes.
  double convert(std::uint16_t word) const;
  double operator[](std::size_t lane) const { return convert(words[lane]); }
  double low() const { return convert(low_word); }
  double high() const { return convert(high_word); }
  std::vector<double> values() const;
  // A dark lane of a link that is up is unused, or belongs to the module's other port.
  bool is_idle(std::size_t lane) const { return may_have_idle_lanes && words[lane] <= kDarkestWord; }
  std::vector<double> values_in_use() const;

  bool empty() const { return count == 0; }
  bool has_limits() const { return high() > low(); }
};

struct PortModule {
  enum class Type : std::uint8_t { unknown, active, optical, copper, unplugged };

  std::uint8_t number = 0;
  Type type = Type::unknown;
  std::string vendor{};  // These three are untrusted, and valid UTF-8.
  std::string part_number{};
  std::string serial_number{};
  std::optional<double> meters{};
  Monitor celsius{};
  Monitor volts{};
  Monitor receive_watts{};
  Monitor transmit_watts{};
  Monitor bias_amperes{};
  bool has_link = true;  // Without one the lanes are dark, and the cage may be empty.

  // No link is up without any light, so this says nothing of the cable. Real ports have shown it while Active.
  bool is_wholly_dark() const;
  // It has no light to measure, or it reports its light and the limits for that.
  bool can_be_judged() const;
};

std::string_view to_string(PortModule::Type type);

// Whether a working device can have given these values. A register whose layout we have wrong gives others.
bool makes_sense(const PortPhy& phy);
bool makes_sense(const PortModule& module);
bool makes_sense(const SwitchHardware& hardware);
// The light of the weakest lane. None if it is not measured, or if all lanes are dark, as when the link has just
// gone down.
std::optional<double> weakest_dbm(const Monitor& light);
double to_dbm(double watts);
std::string format_light(double watts);  // "-3.0 dBm", or "dark".

// Why a port's link last went down, as that port reports it.
struct DownReason {
  enum class Blame : std::uint8_t { unknown, local, remote };

  std::uint8_t port = 0;
  Blame blame = Blame::unknown;
  std::uint8_t local_reason = 0;
  std::uint8_t remote_reason = 0;
  Time time{};  // When it was read.

  // "the cable was unplugged, caused at leaf0002/10". Empty if the port knows nothing.
  std::string describe(std::string_view this_end, std::string_view far_end) const;
};

// What one conversation with a device brought.
struct RegisterReading {
  Guid guid = 0;
  RegisterSet set = RegisterSet::phy;
  RegisterStatus status{};
  bool is_unreachable = false;             // It ignores SMPs too, so its silence is not for want of a key.
  std::vector<std::uint8_t> only_ports{};  // Set when just these were read, because their links had an event.
  std::vector<PortPhy> phy{};
  std::vector<PortModule> modules{};
  std::vector<DownReason> down_reasons{};
  SwitchHardware hardware{};
};

}  // namespace ibx
