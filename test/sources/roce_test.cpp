#include <gmock/gmock.h>

#include "infiniband_exporter/sources/host/device_reader.h"

namespace ibx::host {
namespace {

TEST(StatisticsTest, FourDriversGiveTheSameNames) {
  const Statistics pauses{{{Statistic::pause_frames, "rx", 3}, 5}, {{Statistic::pause_frames, "tx", 3}, 6}};
  EXPECT_EQ(normalise_statistics({{"rx_prio3_pause", 5}, {"tx_prio3_pause", 6}, {"rx3_packets", 9}}), pauses);
  EXPECT_EQ(normalise_statistics({{"rx_pause_prio_3", 5}, {"tx_pause_prio_3", 6}}), pauses);
  EXPECT_EQ(normalise_statistics({{"rx_pfc_ena_frames_pri3", 5}, {"tx_pfc_ena_frames_pri3", 6}}), pauses);
  EXPECT_EQ(normalise_statistics({{"tx_pripause_3_1us_count", 7}, {"frames_rx_bad_fcs", 2}}),
            (Statistics{{{Statistic::pause_microseconds, "tx", 3}, 7}, {{Statistic::crc_errors}, 2}}));
  EXPECT_EQ(normalise_statistics({{"rx_priority_3_xoff.nic", 5}, {"tx_priority_3_xoff.nic", 6}}), pauses);

  const Statistics paused{{{Statistic::pause_microseconds, "tx", 0}, 7}};
  for (const char* name : {"tx_prio0_pause_duration", "tx_pause_duration_prio_0", "pfc_pri0_tx_duration_us"}) {
    EXPECT_EQ(normalise_statistics({{name, 7}}), paused) << name;
  }
}

TEST(PriorityTest, TheBestEvidenceWins) {
  Dcb dcb{.pfc = 0b00110000};
  Roce roce;
  const auto inferred = [&](std::optional<unsigned> flag = {}) {
    roce.links = {{.netdev = "eth0", .dcb = dcb}};
    const auto priority = infer_roce_priority(roce, flag);
    return priority ? fmt::format("{} {}", priority->source, priority->value) : "unknown";
  };
  EXPECT_EQ(inferred(), "unknown");
  dcb.pfc = 0b00010000;
  EXPECT_EQ(inferred(), "pfc 4");
  dcb.roce_priority = 5;
  dcb.dscp_priorities = {{0, 0}, {26, 3}, {48, 6}};
  roce.default_tos = 0;
  EXPECT_EQ(inferred(), "app 5");
  roce.default_tos = 192;
  EXPECT_EQ(inferred(), "dscp 6");
  roce.traffic_class = 106;
  EXPECT_EQ(inferred(), "dscp 3");
  EXPECT_EQ(inferred(1), "flag 1");
}

}  // namespace
}  // namespace ibx::host
