#include <arpa/inet.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include <algorithm>

#include "infiniband_exporter/sources/host/kernel.h"
#include "infiniband_exporter/sources/host/netlink.h"

namespace ibx::host {
namespace {

template <class Header, class OnEntry>
bool dump_ipv4(std::uint16_t type, OnEntry on_entry) {
  netlink::Message message(type, NLM_F_DUMP);
  *static_cast<std::uint8_t*>(mnl_nlmsg_put_extra_header(message.header(), sizeof(Header))) = AF_INET;
  return message.send(NETLINK_ROUTE, [&](netlink::Bytes reply) {
    if (const auto header = netlink::Attribute{0, reply}.as<Header>()) on_entry(*header, reply.subspan(sizeof(Header)));
  });
}

}  // namespace

std::optional<std::vector<InterfaceAddress>> read_ipv4_addresses() {
  std::vector<InterfaceAddress> addresses;
  const auto add_address = [&](const ifaddrmsg& header, netlink::Bytes attributes) {
    const std::string label = netlink::find(attributes, IFA_LABEL).text();  // "eth0", or "eth0:1" for an alias.
    if (const auto address = netlink::find(attributes, IFA_LOCAL).as<std::uint32_t>())
      addresses.push_back({label.substr(0, label.find(':')), ntohl(*address), header.ifa_prefixlen});
  };
  // A rule for a whole subnet sends all its addresses the same way, and so does not tell their interfaces apart.
  const auto add_rule = [&](const fib_rule_hdr& header, netlink::Bytes attributes) {
    const auto source = netlink::find(attributes, FRA_SRC).as<std::uint32_t>();
    if (!source || header.action != FR_ACT_TO_TBL) return;
    const InterfaceAddress from{"", ntohl(*source), header.src_len};
    for (InterfaceAddress& own : addresses)
      own.has_source_rule |=
          from.prefix_length > own.prefix_length && ((own.address ^ from.address) & from.mask()) == 0;
  };
  if (!dump_ipv4<ifaddrmsg>(RTM_GETADDR, add_address)) return std::nullopt;
  // A kernel without policy routing refuses, and has no rules.
  if (!dump_ipv4<fib_rule_hdr>(RTM_GETRULE, add_rule) && errno != EOPNOTSUPP && errno != EAFNOSUPPORT)
    return std::nullopt;
  return addresses;
}

}  // namespace ibx::host
