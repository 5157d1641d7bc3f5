#include "infiniband_exporter/mad/registers.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"

namespace ibx::mad {
namespace {

constexpr std::uint16_t kGeneralInfo = 0x17;
constexpr std::uint16_t kAccessRegister = 0x51;
constexpr std::size_t kBlockHeader = 4;
constexpr std::size_t kPage = 8;  // PPCNT's groups and PDDR's pages start here.

enum class Index : std::uint8_t { none, port, local_port, tachometer };

struct Entry {
  std::string_view name;
  std::uint16_t id = 0;
  Index index = Index::none;
  std::uint64_t constant = 0;  // The register's first two words.
};

// In the order of Query.
constexpr std::array<Entry, kQueryCount> kEntries{{{"GeneralInfo"},
                                                   {"PPCNT group 0x16", 0x5008, Index::port, 0x16'00000000},
                                                   {"PPCNT group 0x22", 0x5008, Index::port, 0x22'00000000},
                                                   {"PPCNT group 0x23", 0x5008, Index::port, 0x23'00000000},
                                                   {"PDDR page 3", 0x5031, Index::port, 3},
                                                   {"PDDR page 3 in microwatts", 0x5031, Index::port, 0x20000003},
                                                   {"PDDR page 6", 0x5031, Index::port, 6},
                                                   {"PPHCR", 0x503e, Index::port},
                                                   {"PLIB", 0x500a, Index::local_port},
                                                   {"PMLP", 0x5002, Index::local_port},
                                                   {"MSGI", 0x9021},
                                                   {"MTMP", 0x900a},
                                                   {"MFCR", 0x9001},
                                                   {"MFSM", 0x9003, Index::tachometer},
                                                   {"FORE", 0x9007},
                                                   {"MSPS", 0x900d}}};

std::optional<double> decode_ber(const Register& counters, std::size_t at) {
  constexpr unsigned kNoErrors = 255;
  const unsigned coefficient = counters.bits(at, 0, 4);
  const unsigned magnitude = counters.bits(at, 8, 8);
  if (magnitude == 0) return std::nullopt;
  // By way of its text, which gives the double that prints as that again.
  return magnitude == kNoErrors ? 0 : parse_double(fmt::format("{}e-{}", coefficient, magnitude));
}

// `bit` is its place among the flags of the monitors that a module has. Old firmware leaves all of those at 0.
Monitor decode_monitor(const Register& module, unsigned bit, std::size_t at, std::span<const std::uint8_t> lanes,
                       std::size_t limits_at, Monitor::Unit unit) {
  const auto read = [&](std::size_t offset) { return static_cast<std::uint16_t>(module.number(kPage + offset, 2)); };
  const auto flags = module.number(kPage + 0x9e, 1) & 0x1fU;
  const bool is_there = flags != 0 ? (flags >> bit & 1U) != 0 : read(limits_at) != read(limits_at + 2);
  if (!is_there) return {};
  Monitor monitor{.unit = unit, .low_word = read(limits_at + 2), .high_word = read(limits_at)};
  for (const std::size_t lane : lanes) monitor.words.at(monitor.count++) = read(at + 2 * lane);
  return monitor;
}

std::optional<double> decode_length(std::uint64_t length, bool is_cmis) {
  constexpr std::array kTenthsOfAMeter{1.0, 10.0, 100.0, 1000.0};
  const double meters =
      is_cmis ? static_cast<double>(length & 0x3fU) * kTenthsOfAMeter[length >> 6U] / 10 : static_cast<double>(length);
  return meters > 0 ? std::optional(meters) : std::nullopt;
}

}  // namespace

std::string_view to_string(Query query) { return kEntries.at(static_cast<std::size_t>(query)).name; }

Request register_request(Query query, Lid lid, std::uint64_t key, unsigned index, Numbering numbering) {
  const Entry& entry = kEntries.at(static_cast<std::size_t>(query));
  Request request{MadClass::vendor, query == Query::general_info ? kGeneralInfo : kAccessRegister, lid, entry.id};
  request.vendor_key = key;
  const std::uint64_t low = index & 0xffU;
  std::uint64_t words = entry.constant;
  if (entry.index == Index::tachometer) words |= low << 56U;
  if (entry.index == Index::port || entry.index == Index::local_port)
    words |= low << 48U | std::uint64_t{index >> 8U & 3U} << 44U;
  if (entry.index == Index::port && numbering == Numbering::infiniband) words |= std::uint64_t{1} << 46U;
  for (std::size_t byte = 0; byte < sizeof words; ++byte)
    request.payload[kBlockHeader + byte] = static_cast<std::uint8_t>(words >> (56 - 8 * byte));
  return request;
}

Register::Register(Query query, const std::uint8_t* payload) {
  std::copy_n(payload + (query == Query::general_info ? 0 : kBlockHeader), kSize, bytes_.begin());
}

std::uint64_t Register::number(std::size_t at, std::size_t length) const {
  std::uint64_t value = 0;
  for (std::size_t byte = at; byte < at + length; ++byte) value = value << 8U | bytes_.at(byte);
  return value;
}

std::uint32_t Register::bits(std::size_t word_at, unsigned lowest, unsigned width) const {
  return static_cast<std::uint32_t>(number(word_at, 4) >> lowest & ((std::uint64_t{1} << width) - 1));
}

std::string Register::text(std::size_t at, std::size_t length) const {
  std::string text(bytes_.begin() + at, bytes_.begin() + at + length);
  std::erase(text, '\0');
  return valid_utf8(trim(text));
}

Chip decode_chip(const Register& general_info) {
  // Switch-IB, Switch-IB 2, and ConnectX-4 and -5.
  constexpr std::array<std::uint64_t, 6> kEdrChips{0xcb20, 0xcf08, 0x1013, 0x1015, 0x1017, 0x1019};
  return {.has_registers = general_info.bits(128, 20, 1) != 0,
          .is_edr = std::ranges::count(kEdrChips, general_info.number(2, 2)) > 0};
}

std::optional<PortPhy> decode_bit_errors(const Register& counters, Chip chip, unsigned lanes) {
  const auto counter = [&](std::size_t at) { return counters.number(kPage + at, 8); };
  if (counter(0) == 0 && counter(8) == 0) return std::nullopt;
  PortPhy phy{.counts = {counter(8), counter(0x18), counter(chip.is_edr ? 0x10 : 0x7c)},
              .since_clear = std::min<std::uint64_t>(counter(0), kLongestDuration / 1ms) * 1ms,
              .raw_ber = decode_ber(counters, kPage + 0x60),
              .effective_ber = decode_ber(counters, kPage + 0x64)};
  if (!chip.is_edr) {
    phy.counts.symbol_errors = counter(0x10);
    phy.symbol_ber = decode_ber(counters, kPage + 0x68);
  }
  for (std::size_t lane = 0; lane < std::min<std::size_t>(lanes, Monitor::kMostLanes); ++lane)
    phy.lane_errors.push_back(counter(0x20 + 8 * lane));
  return phy;
}

void decode_retransmissions(const Register& counters, BitCounts& counts) {
  const bool receives_codewords = counters.number(kPage, 8) != 0;
  if (receives_codewords) counts.rejected = counters.number(kPage + 8, 8);
  if (receives_codewords || counters.number(kPage + 0x18, 8) != 0)
    counts.retransmitted = counters.number(kPage + 0x20, 8);
}

std::vector<std::uint8_t> decode_fec_bins(const Register& bins) {
  constexpr unsigned kMostBins = 19;
  std::vector<std::uint8_t> highs(bins.bits(0, 28, 4) != 0 ? std::min(bins.bits(4, 16, 8), kMostBins) : 0);
  for (std::size_t bin = 0; bin < highs.size(); ++bin) highs[bin] = bins.bits(0x10 + 4 * bin, 16, 6);
  return highs;
}

void decode_fec_histogram(const Register& counters, std::span<const std::uint8_t> bins, PortPhy& phy) {
  std::uint64_t barely_corrected = 0;
  for (std::size_t bin = 0; bin < bins.size(); ++bin) {
    const std::uint64_t codewords = phy.histogram.emplace_back(counters.number(kPage + 8 * bin, 8));
    if (codewords > 0) phy.highest_bin = bin;
    if (bins[bin] > 1 && bins[bin] * 5 >= bins.back() * 4) barely_corrected += codewords;
  }
  if (phy.highest_bin) {
    phy.counts.barely_corrected = barely_corrected;
  } else {
    phy.histogram.clear();
  }
}

ModuleLanes decode_port_lanes(const Register& lanes) {
  ModuleLanes found;
  const bool receives_elsewhere = lanes.bits(0, 31, 1) != 0;
  for (std::size_t lane = 0; lane < std::min<std::size_t>(lanes.bits(0, 0, 8), Monitor::kMostLanes); ++lane) {
    found.transmit.push_back(lanes.bits(4 + 4 * lane, 16, 4) % Monitor::kMostLanes);
    found.receive.push_back(lanes.bits(4 + 4 * lane, receives_elsewhere ? 24 : 16, 4) % Monitor::kMostLanes);
  }
  return found;
}

unsigned decode_port_number(const Register& port) { return port.bits(0, 0, 10); }

PortModule decode_module(const Register& module, bool in_microwatts, const std::optional<ModuleLanes>& lanes,
                         unsigned link_lanes) {
  using Type = PortModule::Type;
  constexpr std::array<std::uint64_t, 5> kCmisForms{5, 6, 7, 8, 10};
  constexpr std::array<std::uint64_t, 3> kFormsOfFourLanes{0, 1, 7};
  const unsigned type = module.bits(kPage + 4, 28, 4);
  const std::uint64_t form = module.number(kPage + 6, 1);
  PortModule found{.type = type <= static_cast<unsigned>(Type::unplugged) ? static_cast<Type>(type) : Type::unknown};
  if (found.type == Type::unplugged) return found;
  found.vendor = module.text(kPage + 0x14, 16);
  found.part_number = module.text(kPage + 0x24, 16);
  found.serial_number = module.text(kPage + 0x3c, 16);
  found.meters = decode_length(module.number(kPage + 5, 1), std::ranges::count(kCmisForms, form) > 0);
  if (found.type == Type::copper) return found;

  const bool fills_module = link_lanes == 4 && std::ranges::count(kFormsOfFourLanes, form) > 0;
  ModuleLanes own = lanes.value_or(fills_module ? ModuleLanes{{0, 1, 2, 3}, {0, 1, 2, 3}} : ModuleLanes{});
  // A port can have more lanes mapped to it than its link uses, and the others are dark.
  for (std::vector<std::uint8_t>* mapped : {&own.transmit, &own.receive}) {
    if (link_lanes != 0 && mapped->size() > link_lanes) mapped->resize(link_lanes);
  }
  using Unit = Monitor::Unit;
  const Unit watts = in_microwatts ? Unit::microwatts : Unit::dbm;
  // A temperature or a voltage of 0 is that of a chip that cannot read it.
  const auto once = [&](std::size_t at) {
    return std::vector<std::uint8_t>(module.number(kPage + at, 2) != 0 ? 1 : 0);
  };
  found.celsius = decode_monitor(module, 0, 0x4c, once(0x4c), 0x80, Unit::celsius_256ths);
  found.volts = decode_monitor(module, 1, 0x4e, once(0x4e), 0x84, Unit::tenth_millivolts);
  found.transmit_watts = decode_monitor(module, 2, 0x60, own.transmit, 0x8c, watts);
  found.receive_watts = decode_monitor(module, 3, 0x50, own.receive, 0x88, watts);
  found.bias_amperes = decode_monitor(module, 4, 0x70, own.transmit, 0x90, Unit::two_microamperes);
  found.bias_amperes.multiplier = 1U << module.bits(kPage + 0x98, 10, 2);
  return found;
}

std::optional<bool> answers_in_microwatts(const Register& asked_for_them, const Register& plain) {
  const std::uint64_t limits = asked_for_them.number(kPage + 0x88, 8);
  const std::uint64_t powers = asked_for_them.number(kPage + 0x50, 8) | asked_for_them.number(kPage + 0x60, 8);
  if (limits != 0) return limits != plain.number(kPage + 0x88, 8);
  // Without limits the light itself must tell: no laser has more than a few dBm.
  constexpr std::int16_t kFewestMicrowatts = 20;
  const auto first = static_cast<std::int16_t>(asked_for_them.number(kPage + 0x60, 2));
  return powers != 0 && first != 0 ? std::optional(first >= kFewestMicrowatts) : std::nullopt;
}

DownReason decode_down_reason(const Register& reasons) {
  const unsigned blame = reasons.bits(kPage, 0, 4);
  return {.blame = blame <= static_cast<unsigned>(DownReason::Blame::remote) ? static_cast<DownReason::Blame>(blame)
                                                                             : DownReason::Blame::unknown,
          .local_reason = static_cast<std::uint8_t>(reasons.bits(kPage + 4, 0, 8)),
          .remote_reason = static_cast<std::uint8_t>(reasons.bits(kPage + 8, 0, 8))};
}

void decode_firmware(const Register& general_info, SwitchHardware& hardware) {
  const auto word = [&](std::size_t at) { return general_info.number(at, 4); };
  if (word(0x1c) != 0) hardware.uptime_seconds = static_cast<double>(word(0x1c));
  if (word(0x44) != 0) hardware.firmware = fmt::format("{}.{:04}.{:04}", word(0x44), word(0x48), word(0x4c));
  hardware.psid = general_info.text(0x30, 16);
}

void decode_serial_numbers(const Register& numbers, SwitchHardware& hardware) {
  hardware.serial_number = numbers.text(0, 24);
  hardware.part_number = numbers.text(0x20, 20);
}

void decode_temperature(const Register& sensor, SwitchHardware& hardware) {
  const auto celsius = [&](std::size_t at) {
    const auto eighths = static_cast<std::int16_t>(sensor.number(at, 2));
    return eighths != 0 ? std::optional(eighths / 8.0) : std::nullopt;
  };
  hardware.celsius = celsius(6);
  hardware.limit_celsius = celsius(0xe);
}

void decode_power_supplies(const Register& supplies, SwitchHardware& hardware) {
  constexpr std::size_t kSupplySize = 0x50;
  constexpr unsigned kUnknownFan = 3;
  const auto status = [](bool is_good) { return is_good ? "OK" : "ERROR"; };
  if (supplies.number(0, 8) == 0 && supplies.number(kSupplySize, 8) == 0) return;
  hardware.supplies_are_guessed = true;
  for (const std::size_t index : {0, 1}) {
    const std::size_t at = index * kSupplySize;
    SwitchHardware::PowerSupply& supply = hardware.power_supplies[std::to_string(index)];
    supply.status = status(supplies.bits(at, 28, 4) == 5);
    supply.dc_power = status(supplies.bits(at, 4, 4) == 1);
    if (const unsigned fan = supplies.bits(at + 4, 0, 4); fan != kUnknownFan) supply.fan_status = status(fan == 2);
    if (supplies.number(at + 8, 4) != 0) supply.watts = supplies.bits(at + 8, 0, 31);
  }
}

std::vector<unsigned> decode_fans(const Register& fans) {
  std::vector<unsigned> tachometers;
  for (unsigned number = 1; number < 16; ++number) {
    if (fans.bits(4, 16 + number, 1) != 0) tachometers.push_back(number);
  }
  return tachometers;
}

double decode_fan_speed(const Register& tachometer) { return tachometer.bits(4, 0, 16); }

void decode_fan_alarms(const Register& alarms, std::span<const unsigned> fans, SwitchHardware& hardware) {
  if (fans.empty()) return;
  hardware.has_slow_fan = alarms.bits(0, 16, 16) != 0;
  hardware.fan_status = hardware.has_slow_fan || alarms.bits(4, 16, 16) != 0 ? "ERROR" : "OK";
}

std::vector<std::pair<std::size_t, std::size_t>> serial_numbers_in(Query query) {
  if (query == Query::module || query == Query::module_in_microwatts) return {{kPage + 0x3c, 16}};
  if (query == Query::serial_numbers) return {{0, 24}};
  if (query == Query::power_supplies) return {{0x10, 32}, {0x60, 32}};
  return {};
}

}  // namespace ibx::mad
