#include "infiniband_exporter/formats/module_memory.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "infiniband_exporter/base/text.h"

// Offsets are decimal, as in the standards.
namespace ibx::formats {
namespace {

using ModuleType = PortModule::Type;
using Unit = Monitor::Unit;

class MemoryPage {
 public:
  unsigned operator[](unsigned at) const { return bytes.at(at); }
  std::uint16_t word(unsigned at) const { return static_cast<std::uint16_t>((*this)[at] << 8U | (*this)[at + 1]); }

  std::string text(unsigned at) const {
    constexpr unsigned kLength = 16;
    const std::string padded(&bytes.at(at), std::find(&bytes.at(at), &bytes.at(at + kLength), 0));
    return valid_utf8(trim(padded));
  }

  std::array<std::uint8_t, 256> bytes{};
};

// After a read has failed nothing more is asked, and the pages have zeros.
class ModuleMemory {
 public:
  explicit ModuleMemory(const ReadMemory& read) : read_(read) {}

  const MemoryPage& fetch(const MemoryRange& range) {
    MemoryPage& page = pages_[{range.address, range.page}];
    if (error) return page;
    const auto bytes = read_(range);
    if (bytes && bytes->size() == range.last - range.first + 1) {
      std::ranges::copy(*bytes, &page.bytes.at(range.first));
    } else {
      error = bytes ? Error{"the module's answer is cut short"} : bytes.error();
    }
    return page;
  }

  // Null if the module or its driver has no such page.
  const MemoryPage* fetch_limits(std::uint8_t number) {
    const bool had_failed = error.has_value();
    const MemoryPage& page = fetch({number, 128, 199});
    if (had_failed || !error || error->cause != Error::Cause::unavailable) return &page;
    error.reset();
    return nullptr;
  }

  std::optional<Error> error;

 private:
  const ReadMemory& read_;
  std::map<std::pair<std::uint8_t, std::uint8_t>, MemoryPage> pages_;
};

// A page of limits has the high alarm and then the low one. `limits` is null for a module without such a page.
Monitor monitor_at(Unit unit, const MemoryPage& values, unsigned at, std::uint8_t lanes, const MemoryPage* limits,
                   unsigned limits_at) {
  Monitor monitor{.unit = unit, .count = lanes, .may_have_idle_lanes = lanes > 1};
  for (unsigned lane = 0; lane < lanes; ++lane) monitor.words.at(lane) = values.word(at + 2 * lane);
  if (limits != nullptr) {
    monitor.high_word = limits->word(limits_at);
    monitor.low_word = limits->word(limits_at + 2);
  }
  return monitor;
}

std::optional<double> first_length(std::initializer_list<double> meters) {
  const auto* found = std::ranges::find_if(meters, [](double length) { return length > 0; });
  return found != meters.end() ? std::optional(*found) : std::nullopt;
}

ModuleType type_of_module(bool is_passive, bool takes_fibre) {
  if (is_passive) return ModuleType::copper;
  return takes_fibre ? ModuleType::optical : ModuleType::active;
}

PortModule decode_sff8636(ModuleMemory& memory) {
  constexpr unsigned kFirstCopper = 0xa;
  constexpr unsigned kLastPassive = 0xb;
  constexpr unsigned kNoConnector = 0x23;
  const MemoryPage& page = memory.fetch({0, 128, 223});
  const unsigned technology = page[147] >> 4U;
  const bool is_copper = technology >= kFirstCopper;
  const bool is_passive = is_copper && technology <= kLastPassive;
  PortModule module{.type = type_of_module(is_passive, !is_copper && page[130] != kNoConnector),
                    .vendor = page.text(148),
                    .part_number = page.text(168),
                    .serial_number = page.text(196)};
  module.meters = module.type == ModuleType::optical
                      ? first_length({page[142] * 1000.0, page[146] * 2.0, page[143] * 2.0})
                      : first_length({page[146] * 1.0});
  const bool is_measuring = (page[2] & 0x01U) == 0;
  if (module.type == ModuleType::copper || !is_measuring) return module;
  memory.fetch({0, 22, 57});
  const MemoryPage* limits = (page[2] & 0x04U) == 0 ? memory.fetch_limits(3) : nullptr;
  module.celsius = monitor_at(Unit::celsius_256ths, page, 22, 1, limits, 128);
  module.volts = monitor_at(Unit::tenth_millivolts, page, 26, 1, limits, 144);
  if (is_copper) return module;
  module.receive_watts = monitor_at(Unit::tenth_microwatts, page, 34, 4, limits, 176);
  module.bias_amperes = monitor_at(Unit::two_microamperes, page, 42, 4, limits, 184);
  if ((page[220] & 0x04U) != 0) module.transmit_watts = monitor_at(Unit::tenth_microwatts, page, 50, 4, limits, 192);
  return module;
}

// The memory has room for eight lanes, and a module with fewer leaves the rest at zero.
void drop_absent_lanes(PortModule& module) {
  const std::array monitors{&module.receive_watts, &module.transmit_watts, &module.bias_amperes};
  std::uint8_t lanes = Monitor::kMostLanes;
  while (lanes > 1 &&
         std::ranges::all_of(monitors, [&](const Monitor* monitor) { return monitor->words.at(lanes - 1) == 0; }))
    --lanes;
  for (Monitor* monitor : monitors) monitor->count = std::min(monitor->count, lanes);
}

PortModule decode_cmis(ModuleMemory& memory) {
  memory.fetch({0, 85, 85});
  const MemoryPage& page = memory.fetch({0, 128, 223});
  const bool is_passive = page[212] == 0x0a || page[212] == 0x0b;
  const bool takes_fibre = page[85] == 1 || page[85] == 2;
  PortModule module{.type = type_of_module(is_passive, takes_fibre),
                    .vendor = page.text(129),
                    .part_number = page.text(148),
                    .serial_number = page.text(166)};
  const auto length_in = [](unsigned byte, double unit) {
    return (byte & 0x3fU) * unit * std::pow(10, byte >> 6U) / 10;
  };
  module.meters = first_length({length_in(page[202], 1)});
  if (is_passive || (page[2] & 0x80U) != 0) return module;
  const MemoryPage& abilities = memory.fetch({1, 128, 160});
  if (!module.meters)
    module.meters = first_length({length_in(abilities[132], 1000), abilities[134] * 2.0, abilities[135] * 2.0});
  memory.fetch({0, 14, 17});
  const MemoryPage* limits = memory.fetch_limits(2);
  module.celsius = monitor_at(Unit::celsius_256ths, page, 14, 1, limits, 128);
  module.volts = monitor_at(Unit::tenth_millivolts, page, 16, 1, limits, 136);
  if ((abilities[160] & 0x07U) == 0) return module;
  const MemoryPage& lanes = memory.fetch({0x11, 154, 201});
  if ((abilities[160] & 0x01U) != 0)
    module.bias_amperes = monitor_at(Unit::two_microamperes, lanes, 170, 8, limits, 184);
  if ((abilities[160] & 0x02U) != 0)
    module.transmit_watts = monitor_at(Unit::tenth_microwatts, lanes, 154, 8, limits, 176);
  if ((abilities[160] & 0x04U) != 0)
    module.receive_watts = monitor_at(Unit::tenth_microwatts, lanes, 186, 8, limits, 192);
  module.bias_amperes.multiplier = 1U << std::min(abilities[160] >> 3U & 3U, 2U);
  drop_absent_lanes(module);
  return module;
}

// Some SFPs give their converter's raw words, and constants to calibrate them with.
void calibrate(PortModule& module, const MemoryPage& page) {
  const auto apply = [](Monitor& monitor, auto formula) {
    const bool has_sign = monitor.unit == Unit::celsius_256ths;
    for (std::uint16_t* word : {monitor.words.data(), &monitor.low_word, &monitor.high_word}) {
      const double value = formula(has_sign ? static_cast<std::int16_t>(*word) : *word);
      if (!std::isfinite(value)) monitor.count = 0;
      if (monitor.empty()) return;
      *word = static_cast<std::uint16_t>(
          std::lround(std::clamp<double>(value, has_sign ? INT16_MIN : 0, has_sign ? INT16_MAX : UINT16_MAX)));
    }
  };
  const auto line_at = [&](unsigned at) {
    return [&page, at](double raw) { return raw * page.word(at) / 256 + static_cast<std::int16_t>(page.word(at + 2)); };
  };
  apply(module.bias_amperes, line_at(76));
  apply(module.transmit_watts, line_at(80));
  apply(module.celsius, line_at(84));
  apply(module.volts, line_at(88));
  apply(module.receive_watts, [&](double raw) {
    double sum = 0;  // A polynomial of the fourth degree, highest power first.
    for (unsigned at = 56; at <= 72; at += 4)
      sum = sum * raw + std::bit_cast<float>(std::uint32_t{page.word(at)} << 16U | page.word(at + 2));
    return sum;
  });
}

PortModule decode_sff8472(ModuleMemory& memory) {
  constexpr std::uint8_t kDiagnosticAddress = 0x51;
  const MemoryPage& page = memory.fetch({0, 3, 95});
  PortModule module{.type = type_of_module((page[8] & 0x04U) != 0, (page[8] & 0x08U) == 0),
                    .vendor = page.text(20),
                    .part_number = page.text(40),
                    .serial_number = page.text(68)};
  module.meters = module.type == ModuleType::optical
                      ? first_length({page[14] * 1000.0, page[15] * 100.0, page[19] * 10.0})
                      : first_length({page[18] * 1.0});
  if (module.type == ModuleType::copper || (page[92] & 0x40U) == 0) return module;
  const MemoryPage& values = memory.fetch({0, 0, 105, kDiagnosticAddress});
  module.celsius = monitor_at(Unit::celsius_256ths, values, 96, 1, &values, 0);
  module.volts = monitor_at(Unit::tenth_millivolts, values, 98, 1, &values, 8);
  module.bias_amperes = monitor_at(Unit::two_microamperes, values, 100, 1, &values, 16);
  module.transmit_watts = monitor_at(Unit::tenth_microwatts, values, 102, 1, &values, 24);
  module.receive_watts = monitor_at(Unit::tenth_microwatts, values, 104, 1, &values, 32);
  if ((page[92] & 0x10U) != 0) calibrate(module, values);
  return module;
}

}  // namespace

Result<PortModule> decode_module_memory(const ReadMemory& read) {
  ModuleMemory memory(read);
  const unsigned identifier = memory.fetch({0, 0, 2})[0];
  const auto is_among = [&](std::initializer_list<unsigned> known) {
    return std::ranges::count(known, identifier) > 0;
  };
  PortModule (*decode)(ModuleMemory&) = nullptr;
  if (is_among({0x03})) decode = decode_sff8472;
  if (is_among({0x0c, 0x0d, 0x11})) decode = decode_sff8636;
  if (is_among({0x18, 0x19, 0x1b, 0x1e, 0x1f, 0x20})) decode = decode_cmis;
  PortModule module = decode != nullptr ? decode(memory) : PortModule();
  if (memory.error) return fail(*memory.error);
  if (is_among({0x00, 0xff})) return fail("the module's memory is blank");
  if (decode == nullptr)
    return fail(Error::Cause::unavailable, "modules of the type {:#04x} are not known", identifier);
  // A module that answers has power. With such a voltage it does not measure, and its other zeros are not darkness.
  if (module.volts.words[0] == 0 || module.volts.words[0] == UINT16_MAX) module.volts = {};
  if (module.volts.empty() && (module.celsius.words[0] == 0 || module.celsius.words[0] == UINT16_MAX))
    module.celsius = {};
  return module;
}

}  // namespace ibx::formats
