#include "infiniband_exporter/mad/local_port.h"

#include <algorithm>

namespace ibx::mad {
namespace {

constexpr Error::Cause kUnavailable = Error::Cause::unavailable;

// ConnectX-8 shows one port as two devices with the same GUID: one for SMPs and one for everything else.
const LocalCandidate& other_half(const std::vector<LocalCandidate>& all, const LocalCandidate& port) {
  const auto found = std::ranges::find_if(all, [&](const LocalCandidate& other) {
    return other.infiniband && other.guid != 0 && other.guid == port.guid && other.smps_disabled != port.smps_disabled;
  });
  return found != all.end() ? *found : port;
}

Result<LocalPort> try_port(const std::vector<LocalCandidate>& all, const LocalCandidate& port,
                           const AccessCheck& can_open) {
  const LocalCandidate& general = port.smps_disabled ? port : other_half(all, port);
  const LocalCandidate& smp = port.smps_disabled ? other_half(all, port) : port;
  if (smp.smps_disabled) {
    return fail(kUnavailable, "{} port {} may not send SMPs; is it a virtual function?", port.device, port.number);
  }
  if (auto access = can_open(general); !access) return fail(access.error());
  if (auto access = can_open(smp); !access) return fail(access.error());
  return LocalPort{general.device, smp.device, general.number, smp.number,
                   general.find_partition(Partition::kDefault)
                       .value_or(Partition{general.p_keys.empty() ? Partition::kDefault : general.p_keys.front(), 0,
                                           general.service_level})};
}

}  // namespace

std::optional<Partition> LocalCandidate::find_partition(std::uint16_t p_key) const {
  for (const unsigned wanted : {p_key | Partition::kFullMember, p_key & ~Partition::kFullMember}) {
    const auto found = std::ranges::find(p_keys, wanted);
    if (found != p_keys.end())
      return Partition{*found, static_cast<std::uint16_t>(found - p_keys.begin()), service_level};
  }
  return std::nullopt;
}

Result<LocalPort> choose_local_port(const std::vector<LocalCandidate>& candidates, const std::string& device,
                                    unsigned number, const AccessCheck& can_open) {
  if (candidates.empty()) return fail(kUnavailable, "this host has no RDMA device");
  std::vector<LocalCandidate> ports = candidates;
  std::erase_if(ports, [&](const LocalCandidate& port) {
    return (!device.empty() && port.device != device) || (number != 0 && port.number != number);
  });
  const std::string place =
      (device.empty() ? "this host" : device) + (number != 0 ? fmt::format(" port {}", number) : "");
  if (ports.empty() && device.empty()) return fail("no RDMA device of this host has a port {}", number);
  if (ports.empty()) return fail("{} is not among this host's RDMA ports", place);
  std::erase_if(ports, [](const LocalCandidate& port) { return !port.infiniband; });
  if (ports.empty()) return fail(kUnavailable, "no InfiniBand port on {}, only Ethernet (RoCE) or other kinds", place);
  std::erase_if(ports, [](const LocalCandidate& port) { return port.manages_nvswitches; });
  if (ports.empty())
    return fail(kUnavailable,
                "the InfiniBand ports of this host only manage its NVSwitches; --fabric.device can name one");

  std::optional<Error> refusal;
  for (const PortState state : {PortState::active, PortState::initializing}) {
    for (const LocalCandidate& port : ports) {
      if (port.state != state) continue;
      auto chosen = try_port(candidates, port, can_open);
      if (chosen) return chosen;
      if (!refusal) refusal = chosen.error();
    }
  }
  if (refusal) return fail(*refusal);
  return !device.empty() && number != 0 ? fail("{} is down", place)
                                        : fail("no InfiniBand port on {} has a link", place);
}

}  // namespace ibx::mad
