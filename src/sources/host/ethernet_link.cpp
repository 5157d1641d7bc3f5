// The physical layer of an Ethernet port, from ethtool's netlink.
#include <linux/ethtool.h>
#include <linux/ethtool_netlink.h>
#include <net/if.h>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/sources/host/kernel.h"
#include "infiniband_exporter/sources/host/netlink.h"

namespace ibx::host {
namespace {

// By ethtool's extended state. The first of a row is the state's own name, and its substates follow.
// clang-format off
constexpr auto kLinkFaults = std::to_array<std::array<std::string_view, 7>>({
  {"autonegotiation failed", "no partner was found", "no acknowledgement came", "the next page was lost", "no partner was found at the forced speed", "the two ends want different FEC", "the two ends have no mode in common"},
  {"link training failed", "no frame lock", "it timed out", "the partner is not ready", "the partner reports a fault"},
  {"the two ends do not match", "no block lock", "no marker lock", "the lanes are not aligned", "Firecode FEC has no lock", "RS FEC has no lock"},
  {"the signal is bad", "too many errors", "the rate is not supported", "the reference clock is lost", "the signal is lost"},
  {"no cable is plugged in"},
  {"the cable is at fault", "it is not supported", "it failed its test"},
  {"the module's memory cannot be read"},
  {"calibration failed"},
  {"the module needs more power than the port has"},
  {"the module has overheated"},
  {"the module is not ready"},
});
// clang-format on

class EthtoolRequest : public netlink::Message {
 public:
  // The header is the first attribute of every request.
  EthtoolRequest(std::uint8_t command, const std::string& netdev, std::uint32_t flags = 0)
      : Message(ETHTOOL_GENL_NAME, command, 0) {
    nlattr* nest = mnl_attr_nest_start(header(), ETHTOOL_A_LINKSTATE_HEADER);
    mnl_attr_put_strz(header(), ETHTOOL_A_HEADER_DEV_NAME, netdev.substr(0, IFNAMSIZ).c_str());
    mnl_attr_put_u32(header(), ETHTOOL_A_HEADER_FLAGS, flags | ETHTOOL_FLAG_COMPACT_BITSETS);
    mnl_attr_nest_end(header(), nest);
  }
};

Error module_error(int number, unsigned page) {
  using enum Error::Cause;
  if (number == EPERM) return {"reading a module needs CAP_NET_ADMIN", unavailable};
  if (number == EOPNOTSUPP) return {"the kernel or the driver cannot read modules", unavailable};
  const bool is_limits = page == 2 || page == 3;  // Some drivers give only the first pages.
  return {"the module cannot be read: " + errno_text(number), number == EINVAL && is_limits ? unavailable : failed};
}

Result<std::vector<std::uint8_t>> read_module_memory(const std::string& netdev, const formats::MemoryRange& range) {
  std::vector<std::uint8_t> bytes;
  // A driver may give less than it is asked for.
  for (std::size_t offset = range.first; offset <= range.last; offset = range.first + bytes.size()) {
    EthtoolRequest request(ETHTOOL_MSG_MODULE_EEPROM_GET, netdev);
    mnl_attr_put_u32(request.header(), ETHTOOL_A_MODULE_EEPROM_OFFSET, offset);
    mnl_attr_put_u32(request.header(), ETHTOOL_A_MODULE_EEPROM_LENGTH, range.last + 1 - offset);
    mnl_attr_put_u8(request.header(), ETHTOOL_A_MODULE_EEPROM_PAGE, range.page);
    mnl_attr_put_u8(request.header(), ETHTOOL_A_MODULE_EEPROM_I2C_ADDRESS, range.address);
    const auto add = [&](netlink::Bytes reply) {
      std::ranges::copy(netlink::find(reply, ETHTOOL_A_MODULE_EEPROM_DATA).payload, std::back_inserter(bytes));
    };
    if (!request.send(NETLINK_GENERIC, add)) return fail(module_error(errno, range.page));
    if (range.first + bytes.size() == offset) break;
  }
  return bytes;
}

std::string_view name_of_fec(std::uint32_t mode) {
  if (mode == ETHTOOL_LINK_MODE_FEC_NONE_BIT) return "none";
  if (mode == ETHTOOL_LINK_MODE_FEC_RS_BIT) return "rs";
  if (mode == ETHTOOL_LINK_MODE_FEC_BASER_BIT) return "baser";
  if (mode == ETHTOOL_LINK_MODE_FEC_LLRS_BIT) return "llrs";
  return "";
}

}  // namespace

Result<PortModule> read_ethernet_module(const std::string& netdev) {
  return formats::decode_module_memory(
      [&](const formats::MemoryRange& range) { return read_module_memory(netdev, range); });
}

Result<PortPhy> read_ethernet_phy(const std::string& netdev, std::optional<std::uint64_t> bits) {
  PortPhy phy;
  PortPhy::Ethernet& reported = phy.ethernet.emplace(PortPhy::Ethernet{});
  std::optional<std::uint64_t> corrected;
  EthtoolRequest(ETHTOOL_MSG_FEC_GET, netdev, ETHTOOL_FLAG_STATS).send(NETLINK_GENERIC, [&](netlink::Bytes reply) {
    reported.fec = name_of_fec(netlink::find(reply, ETHTOOL_A_FEC_ACTIVE).as<std::uint32_t>().value_or(0));
    // Each statistic starts with its total.
    const netlink::Bytes statistics = netlink::find(reply, ETHTOOL_A_FEC_STATS).payload;
    corrected = netlink::find(statistics, ETHTOOL_A_FEC_STAT_CORR_BITS).as<std::uint64_t>();
    phy.counts.effective_errors = netlink::find(statistics, ETHTOOL_A_FEC_STAT_UNCORR).as<std::uint64_t>();
  });
  // The driver's own statistics are what its vendor's limits are meant for.
  const Counters own = read_ethtool_statistics(netdev).value_or(Counters());
  for (const auto& [key, value] : normalise_statistics(own)) {
    if (key.statistic == Statistic::fec_corrected_bits) corrected = value;
    if (key.statistic == Statistic::symbol_errors) phy.counts.effective_errors = value;
  }
  const auto counted_bits = own.find("rx_bits_phy");
  reported.has_received = counted_bits != own.end();
  reported.has_corrected = corrected.has_value();
  phy.counts.received = reported.has_received ? counted_bits->second : bits.value_or(0);
  phy.counts.corrected = corrected.value_or(0);
  if (reported.fec.empty() && !corrected && !phy.counts.effective_errors)
    return fail(Error::Cause::unavailable, "the driver does not report FEC or bit errors");
  return phy;
}

std::string read_down_reason(const std::string& netdev) {
  std::string reason;
  EthtoolRequest(ETHTOOL_MSG_LINKSTATE_GET, netdev).send(NETLINK_GENERIC, [&](netlink::Bytes reply) {
    const auto state = netlink::find(reply, ETHTOOL_A_LINKSTATE_EXT_STATE).as<std::uint8_t>();
    const std::size_t substate = netlink::find(reply, ETHTOOL_A_LINKSTATE_EXT_SUBSTATE).as<std::uint8_t>().value_or(0);
    if (!state || *state >= kLinkFaults.size()) return;
    const auto& words = kLinkFaults[*state];
    const bool has_detail = substate > 0 && substate < words.size() && !words[substate].empty();
    reason = has_detail ? fmt::format("{} ({})", words[0], words[substate]) : std::string(words[0]);
  });
  return reason;
}

}  // namespace ibx::host
