#include "infiniband_exporter/model/host.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"

namespace ibx::host {

std::string format_rate(double bytes_per_second) { return fmt::format("{:g}G", bytes_per_second * 8 / 1e9); }

Result<double> parse_rate(std::string_view gigabits) {
  constexpr auto kUnits = std::to_array<std::string_view>({"", "g", "gb", "gbit", "gbps", "gb/s", "gb/sec", "gbit/s"});
  const std::string_view text = trim(gigabits);
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const auto value = parse_double(digits);
  if (value <= 0 || std::ranges::count(kUnits, to_lower(trim(text.substr(digits.size())))) == 0)
    return fail("\"{}\" is not a rate in Gb/s, such as 400 or 400G", gigabits);
  return *value * 1e9 / 8;
}

std::string_view slot_of(std::string_view address) {
  const bool is_function =
      std::ranges::count(address, ':') == 2 && address.size() > 2 && address[address.size() - 2] == '.';
  return is_function ? address.substr(0, address.size() - 2) : "";
}

bool Port::has_routable_gid() const {
  return std::ranges::any_of(
      gids, [](const Gid& gid) { return gid.type == GidType::roce_v2 && !gid.address.starts_with("fe80:"); });
}

std::optional<double> Port::usable_bytes_per_second() const {
  return bond && bond->bytes_per_second() ? bond->bytes_per_second() : bytes_per_second;
}

// The speed is unknown below EDR, whose chips have no registers for bit errors.
LinkRate Port::infiniband_rate() const {
  LinkRate rate{static_cast<std::uint8_t>(lanes.value_or(0))};
  for (const Speed speed : {Speed::edr, Speed::hdr, Speed::ndr, Speed::xdr}) {
    if (bytes_per_second && LinkRate{rate.lanes, speed}.bytes_per_second() == bytes_per_second) rate.speed = speed;
  }
  return rate;
}

std::vector<std::string> Port::cable_names() const {
  if (!bond) return {""};
  std::vector<std::string> names;
  for (const BondMember& member : bond->members) names.push_back(member.netdev);
  return names;
}

std::optional<double> Port::bytes_per_second_of(const std::string& cable) const {
  if (!bond) return bytes_per_second;
  const auto member = std::ranges::find(bond->members, cable, &BondMember::netdev);
  return member != bond->members.end() ? member->bytes_per_second : std::nullopt;
}

const Wire* Port::wire_of(const std::string& cable) const {
  const auto found = cable.empty() && !bond ? wires.begin() : std::ranges::find(wires, cable, &Wire::netdev);
  return found != wires.end() ? &*found : nullptr;
}

bool Port::has_down_member(const std::string& name) const {
  return bond && std::ranges::any_of(bond->members, [&](const BondMember& member) {
           return member.netdev == name && member.link_up == false;
         });
}

std::string Device::kind() const { return board_id.empty() ? pci_model : board_id; }

std::string Device::card() const { return slot_of(pci_address).empty() ? name : std::string(slot_of(pci_address)); }

std::optional<double> Bond::bytes_per_second() const {
  double sum = 0;
  for (const BondMember& member : members) {
    if (member.active == false) continue;
    if (!member.active || !member.bytes_per_second) return std::nullopt;
    sum += *member.bytes_per_second;
  }
  return sum;
}

}  // namespace ibx::host
