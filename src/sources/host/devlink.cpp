#include <linux/devlink.h>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/sources/host/kernel.h"
#include "infiniband_exporter/sources/host/netlink.h"

namespace ibx::host {

std::optional<std::vector<HealthReporter>> read_health_reporters(const std::string& bus, const std::string& device) {
  constexpr std::size_t kLongestName = 64;
  if (device.size() > kLongestName) return std::nullopt;
  netlink::Message message(DEVLINK_GENL_NAME, DEVLINK_CMD_HEALTH_REPORTER_GET, NLM_F_DUMP);
  mnl_attr_put_strz(message.header(), DEVLINK_ATTR_BUS_NAME, bus.c_str());
  mnl_attr_put_strz(message.header(), DEVLINK_ATTR_DEV_NAME, device.c_str());
  std::vector<HealthReporter> reporters;
  message.send(NETLINK_GENERIC, [&](netlink::Bytes reply) {
    // Before Linux 6.6 the reply has all devices.
    if (netlink::find(reply, DEVLINK_ATTR_DEV_NAME).text() != device) return;
    const netlink::Bytes reporter = netlink::find(reply, DEVLINK_ATTR_HEALTH_REPORTER).payload;
    const auto state = netlink::find(reporter, DEVLINK_ATTR_HEALTH_REPORTER_STATE).as<std::uint8_t>();
    const auto errors = netlink::find(reporter, DEVLINK_ATTR_HEALTH_REPORTER_ERR_COUNT).as<std::uint64_t>();
    if (state && errors)
      reporters.push_back(
          {valid_utf8(netlink::find(reporter, DEVLINK_ATTR_HEALTH_REPORTER_NAME).text()), *state != 0, *errors});
  });
  return reporters.empty() ? std::nullopt : std::optional(reporters);
}

}  // namespace ibx::host
