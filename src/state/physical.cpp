#include "infiniband_exporter/state/physical.h"

namespace ibx::state {
namespace {

template <class Record>
Record& record_at(std::vector<Record>& records, std::uint8_t number) {
  const auto place = std::ranges::lower_bound(records, number, {}, &Record::number);
  if (place != records.end() && place->number == number) return *place;
  Record added;
  added.number = number;
  return *records.insert(place, std::move(added));
}

template <class Record>
void outdate(std::vector<Record>& records, const std::vector<std::uint8_t>& only_ports) {
  for (Record& record : records)
    record.is_current = record.is_current && !only_ports.empty() && std::ranges::count(only_ports, record.number) == 0;
}

void add_burst(PhyRecord& record, const BitCounts& rise, std::uint64_t bits) {
  std::vector<PhyRecord::Burst>& bursts = record.bursts;
  std::erase_if(bursts, [&](const PhyRecord::Burst& burst) { return bits - burst.to_bits >= PhyRecord::kSummedBits; });
  if (rise.symbol_errors > 0U || rise.effective_errors > 0U)
    bursts.push_back({bits - rise.received, bits, rise.symbol_errors.value_or(0), rise.effective_errors.value_or(0)});
  if (bursts.size() <= PhyRecord::kMostBursts) return;
  // The two oldest become one that ends with the first, so that it leaves the sum in its time.
  bursts[1] = {bursts[0].from_bits, bursts[0].to_bits, bursts[0].symbol_errors + bursts[1].symbol_errors,
               bursts[0].effective_errors + bursts[1].effective_errors};
  bursts.erase(bursts.begin());
}

// Training makes errors of its own, so a link that has had an event starts a new stretch.
void take_phy(PhyRecord& record, PortPhy port, bool has_had_event) {
  const auto rise = record.baseline.received != 0 ? port.counts.since(record.baseline) : std::nullopt;
  const bool is_conclusive = rise && !has_had_event &&
                             (rise->received >= PhyRecord::kEnoughBits ||
                              std::max(rise->effective_errors, rise->symbol_errors) >= PhyRecord::kEnoughErrors);
  if (is_conclusive) add_burst(record, *rise, port.counts.received);
  if (!rise) record.bursts.clear();
  if (is_conclusive || !rise) record.rise = rise;
  if (is_conclusive || !rise || has_had_event) record.baseline = port.counts;
  if (port.ethernet && record.rise && record.rise->received > 0) {
    const auto ratio_of = [&](std::uint64_t errors) {
      return static_cast<double>(errors) / static_cast<double>(record.rise->received);
    };
    if (port.ethernet->has_corrected) port.raw_ber = ratio_of(record.rise->corrected);
    if (record.rise->effective_errors) port.effective_ber = ratio_of(*record.rise->effective_errors);
  }
  static_cast<PortPhy&>(record) = std::move(port);
  record.is_current = true;
}

}  // namespace

void PhysicalRecord::take_down_reasons(const std::vector<DownReason>& read) {
  for (const DownReason& drop : read) {
    std::erase_if(down_reasons, [&](const DownReason& earlier) { return earlier.port == drop.port; });
    down_reasons.push_back(drop);
  }
}

void PhysicalRecord::take_identity(const SwitchHardware& hardware) {
  if (!hardware.firmware.empty()) firmware = hardware.firmware;
  if (!hardware.serial_number.empty() && std::exchange(serial_number, hardware.serial_number) != hardware.serial_number)
    ++revision;
}

void PhysicalRecord::start_afresh(unsigned port) {
  for (PhyRecord& record : phy) {
    if (record.number != port) continue;
    record.bursts.clear();
    record.rise.reset();
    if (record.is_current) record.baseline = record.counts;
  }
  forget_light(port);
}

void PhysicalRecord::forget_light(unsigned port) {
  for (ModuleRecord& module : modules) {
    if (module.number == port) module.light = {};
  }
  ++revision;
}

std::vector<std::uint8_t> PhysicalRecord::take(RegisterReading reading) {
  std::vector<std::uint8_t> recabled;
  take_identity(reading.hardware);
  RegisterStatus& status = statuses[static_cast<std::size_t>(reading.set)];
  if (reading.only_ports.empty()) {
    status = reading.status;
  } else {
    std::erase_if(status.garbled, [&](std::uint8_t port) { return std::ranges::count(reading.only_ports, port) > 0; });
    std::ranges::copy(reading.status.garbled, std::back_inserter(status.garbled));
  }
  if (reading.set == RegisterSet::phy) outdate(phy, reading.only_ports);
  if (reading.set == RegisterSet::cable) outdate(modules, reading.only_ports);
  take_down_reasons(reading.down_reasons);
  phy.reserve(reading.phy.size());
  modules.reserve(reading.modules.size());
  for (PortPhy& port : reading.phy) {
    PhyRecord& record = record_at(phy, port.number);
    take_phy(record, std::move(port), !reading.only_ports.empty());
  }
  for (PortModule& port : reading.modules) {
    ModuleRecord& record = record_at(modules, port.number);
    // The last values of a cable that is down tell why it failed, and what to order.
    if (!port.has_link && (port.serial_number.empty() || port.serial_number == record.last_serial_number)) continue;
    if (!port.serial_number.empty() && port.serial_number != record.last_serial_number) {
      if (!record.last_serial_number.empty()) recabled.push_back(port.number);
      record.last_serial_number = port.serial_number;
      record.light = {};
      ++revision;
    }
    record.is_current = port.has_link;
    if (port.has_link) record.light.record(port.receive_watts, reading.status.time);
    static_cast<PortModule&>(record) = std::move(port);
  }
  return recabled;
}

}  // namespace ibx::state
