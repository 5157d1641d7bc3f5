#include "infiniband_exporter/diagnosis/history.h"

#include <algorithm>
#include <span>

namespace ibx::diagnosis {
namespace {

constexpr int kStepsPerWindow = 3;
constexpr Duration kShortestRateSpan = 1s;

// Keeps the newest two, and before them a few that are spread over the window.
template <class Entry>
void append(std::vector<std::shared_ptr<const Entry>>& entries, std::shared_ptr<const Entry> entry, Duration window) {
  const std::size_t size = entries.size();
  if (size >= 3 && entries[size - 2]->time - entries[size - 3]->time < window / kStepsPerWindow) {
    entries.erase(entries.end() - 2);
  }
  entries.push_back(std::move(entry));
  while (entries.size() > 2 && entries.back()->time - entries[1]->time >= window) entries.erase(entries.begin());
}

}  // namespace

std::optional<std::uint64_t> Snapshot::Port::get(fabric::CounterId id) const {
  const auto position = static_cast<std::size_t>(std::ranges::find(kKept, id) - kKept.begin());
  return (present >> position & 1U) != 0 ? std::optional(values[position]) : std::nullopt;
}

Snapshot::Snapshot(const fabric::FabricReading& reading) : time(reading.time) {
  std::size_t count = 0;
  for (const auto& device : reading.devices) count += device ? device->ports.size() : 0;
  ports_.reserve(count);
  for (fabric::DeviceIndex index = 0; index < reading.devices.size(); ++index) {
    if (!reading.devices[index]) continue;
    for (const fabric::PortReading& source : reading.devices[index]->ports) {
      Port port{reading.topology->devices[index].guid, source.number};
      for (std::size_t position = 0; position < kKept.size(); ++position) {
        if (!source.has(kKept[position])) continue;
        port.present |= 1U << position;
        port.values[position] = source.values[kKept[position]];
      }
      if (port.present != 0) ports_.push_back(port);
    }
  }
}

const Snapshot::Port* Snapshot::find(fabric::Guid guid, std::uint8_t number) const {
  const auto place = [](const Port& port) { return std::pair(port.guid, port.number); };
  const auto found = std::ranges::lower_bound(ports_, std::pair(guid, number), {}, place);
  return found != ports_.end() && found->guid == guid && found->number == number ? &*found : nullptr;
}

void History::record(const fabric::FabricReading& reading, Duration window) {
  if (!fabric.empty() && fabric.back()->time >= reading.time) return;  // Scrapes that shared a sweep.
  auto snapshot = std::make_shared<const Snapshot>(reading);
  if (!snapshot->empty()) append(fabric, std::move(snapshot), window);
}

void History::record(const std::shared_ptr<const host::HostReading>& reading, Duration window, Duration forget_after) {
  if (!host.empty() && host.back()->time >= reading->time) return;
  append(host, reading, window);
  std::erase_if(active_ports, [&](const auto& entry) { return entry.second + forget_after < reading->time; });
  for (const auto& device : reading->devices) {
    for (const host::Port& port : device->ports) {
      if (port.state == host::Port::kActive) active_ports[{device->name, port.number}] = reading->time;
    }
  }
}

bool Rise::reaches(std::uint64_t threshold, Duration window) const {
  // The oldest entry is up to one step older than the window.
  const double windows = to_seconds(over) / to_seconds(window + window / kStepsPerWindow);
  return static_cast<double>(amount) >= static_cast<double>(threshold) * std::max(windows, 1.0);
}

PortTrend::PortTrend(const History& history, const fabric::FabricReading& reading, fabric::DeviceIndex device,
                     std::uint8_t port, Span span)
    : now_(reading.find_port(device, port)) {
  if (now_ == nullptr) return;
  for (const auto& snapshot : history.fabric) {
    const Duration age = reading.time - snapshot->time;
    const auto* earlier =
        age > Duration::zero() ? snapshot->find(reading.topology->devices[device].guid, port) : nullptr;
    if (earlier == nullptr) continue;
    if (span == Span::latest && age >= kShortestRateSpan) count_ = 0;
    if (count_ < baselines_.size()) baselines_[count_++] = {earlier, age};
  }
}

std::optional<Rise> PortTrend::rise(fabric::CounterId id) const {
  if (now_ == nullptr || !now_->has(id)) return std::nullopt;
  const std::uint64_t now = now_->values[id];
  std::optional<Rise> rise;
  std::uint64_t later = now;
  for (std::size_t index = count_; index-- > 0;) {
    const auto& [earlier, age] = baselines_[index];
    const auto value = earlier->get(id);
    if (!value) continue;
    if (*value > later) break;
    later = *value;
    rise = Rise{now - later, age};
  }
  return rise;
}

PortTrend PortTrend::since_link_came_up() const {
  PortTrend recent = *this;
  recent.count_ = 0;
  for (const auto& baseline : std::span(baselines_).first(count_)) {
    if (baseline.first->get(fabric::kLinkDowned) == now_->get(fabric::kLinkDowned))
      recent.baselines_[recent.count_++] = baseline;
  }
  return recent;
}

bool PortTrend::was_reset() const {
  std::optional<std::uint64_t> later = now_ != nullptr ? now_->get(fabric::kTransmitData) : std::nullopt;
  for (std::size_t index = count_; later && index-- > 0;) {
    const std::uint64_t value = baselines_[index].first->get(fabric::kTransmitData).value_or(*later);
    if (value > *later) return true;
    later = value;
  }
  return false;
}

}  // namespace ibx::diagnosis
