#pragma once

#include <span>

#include "infiniband_exporter/mad/request.h"
#include "infiniband_exporter/model/physical.h"

// NVIDIA's access registers, by vendor class 0x0A. docs/physical-layer.md says which layouts are guesses.
namespace ibx::mad {

// All that may be asked. Some bits of these registers clear counters even in a Get, so a request is zeros, the
// constant bits of its entry, and an index.
enum class Query : std::uint8_t {
  general_info,
  bit_errors,  // From here to fec_bins the index is a port.
  retransmissions,
  fec_histogram,
  module,
  module_in_microwatts,
  down_reason,
  fec_bins,
  port_number,  // These two take a local port.
  port_lanes,
  serial_numbers,
  temperature,
  fans,
  fan_speed,  // Takes a tachometer.
  fan_alarms,
  power_supplies,
};
inline constexpr std::size_t kQueryCount = static_cast<std::size_t>(Query::power_supplies) + 1;

std::string_view to_string(Query query);

// A switch numbers its ports once for InfiniBand, and once more for itself.
enum class Numbering : std::uint8_t { infiniband, local };

Request register_request(Query query, Lid lid, std::uint64_t key, unsigned index = 0,
                         Numbering numbering = Numbering::infiniband);

// The first block of a register, or GeneralInfo. It may hold any bytes.
class Register {
 public:
  static constexpr std::size_t kSize = 220;

  Register(Query query, const std::uint8_t* payload);

  std::uint32_t bits(std::size_t word_at, unsigned lowest, unsigned width) const;
  std::uint64_t number(std::size_t at, std::size_t length) const;
  std::string text(std::size_t at, std::size_t length) const;  // Valid UTF-8, without its padding.
  std::span<const std::uint8_t> bytes() const { return bytes_; }

 private:
  std::array<std::uint8_t, kSize> bytes_{};
};

struct Chip {
  bool has_registers = false;
  bool is_edr = false;  // It has no retransmission, so its errors after FEC are the last word.
};

Chip decode_chip(const Register& general_info);

// None if the port has never counted.
std::optional<PortPhy> decode_bit_errors(const Register& counters, Chip chip, unsigned lanes);
void decode_retransmissions(const Register& counters, BitCounts& counts);

// For each bin, the most symbols that FEC repaired in its codewords.
std::vector<std::uint8_t> decode_fec_bins(const Register& bins);
void decode_fec_histogram(const Register& counters, std::span<const std::uint8_t> bins, PortPhy& phy);

// Which of a module's lanes a port uses.
struct ModuleLanes {
  std::vector<std::uint8_t> transmit;
  std::vector<std::uint8_t> receive;
};

ModuleLanes decode_port_lanes(const Register& lanes);
unsigned decode_port_number(const Register& port);

// Without `lanes`, a module has its light only if a link of `link_lanes` fills it.
PortModule decode_module(const Register& module, bool in_microwatts, const std::optional<ModuleLanes>& lanes,
                         unsigned link_lanes);

// Old firmware ignores the wish for microwatts. None if this module's two answers cannot tell.
std::optional<bool> answers_in_microwatts(const Register& asked_for_them, const Register& plain);

DownReason decode_down_reason(const Register& reasons);

void decode_firmware(const Register& general_info, SwitchHardware& hardware);
void decode_serial_numbers(const Register& numbers, SwitchHardware& hardware);
void decode_temperature(const Register& sensor, SwitchHardware& hardware);
void decode_power_supplies(const Register& supplies, SwitchHardware& hardware);
std::vector<unsigned> decode_fans(const Register& fans);
double decode_fan_speed(const Register& tachometer);
void decode_fan_alarms(const Register& alarms, std::span<const unsigned> fans, SwitchHardware& hardware);

// The offsets and lengths of the serial numbers in a register.
std::vector<std::pair<std::size_t, std::size_t>> serial_numbers_in(Query query);

}  // namespace ibx::mad
