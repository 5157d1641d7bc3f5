#include "infiniband_exporter/diagnosis/diagnose.h"

#include <gmock/gmock.h>

#include "rig/fake_fabric.h"

namespace ibx::diagnosis {
namespace {

using fabric::SmState;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

std::vector<std::string> summaries(const Evidence& evidence) {
  std::vector<std::string> lines;
  for (const Finding& finding : diagnose(evidence, {}).findings) {
    lines.push_back(fmt::format("{} {}", spec_of(finding.check).name, finding.summary()));
  }
  return lines;
}

// Every switch has answered, and port 1 of the second has these symbol errors.
fabric::FabricReading reading_of(const fabric::Topology& topology, Duration time = 0s, std::uint64_t errors = 0) {
  fabric::FabricReading reading;
  reading.topology = std::make_shared<const fabric::Topology>(topology);
  reading.time += time;
  fabric::DeviceReading device{.contact = fabric::Contact::answered};
  reading.devices.assign(topology.devices.size(), std::make_shared<const fabric::DeviceReading>(device));
  device.ports.emplace_back(fabric::PortReading{.number = 1}).set(kPhysicalErrors[0], errors, false);
  reading.devices[2] = std::make_shared<const fabric::DeviceReading>(device);
  return reading;
}

TEST(DiagnoseTest, TwoMasters) {
  fabric::FabricReading reading = reading_of(test::switch_chain(2, 2));
  reading.subnet_managers = {{{0, SmState::master}, {1, SmState::master}}, {}, true};
  EXPECT_THAT(summaries({&reading}), ElementsAre(StartsWith("sm_multiple_masters the fabric: host (")));
}

TEST(DiagnoseTest, TwoNodesWithOnePortGuid) {
  fabric::Topology topology = test::switch_chain(2, 2);
  topology.devices[2].guid = topology.devices[1].guid;
  topology.finish();
  const fabric::FabricReading reading = reading_of(topology);
  EXPECT_THAT(summaries({&reading}), ElementsAre("duplicate_address switch1: has the same GUID as switch0"));
  EXPECT_FALSE(reading.owns(topology.devices[2])) << "its series would be written twice";
}

TEST(DiagnoseTest, ALinkBelowWhatBothEndsHaveEnabled) {
  fabric::Topology topology = test::switch_chain(2, 2);
  fabric::Port& near = topology.devices[1].ports[1];
  fabric::Port& far = topology.devices[2].ports[0];
  near.rate = far.rate = {2, fabric::Speed::ndr};
  near.enabled = far.enabled = {0b10110, 1U << static_cast<unsigned>(fabric::Speed::ndr)};
  fabric::FabricReading reading = reading_of(topology);
  EXPECT_THAT(
      summaries({&reading}),
      ElementsAre("link_degraded switch0 port 2 to switch1: runs at 2x NDR, and both ends have 4x NDR enabled"));
  far.enabled.lanes = 0b110;  // A split port.
  reading = reading_of(topology);
  EXPECT_THAT(summaries({&reading}), IsEmpty());
}

TEST(DiagnoseTest, WhatLiesBehindADeadSwitchIsNotReported) {
  fabric::FabricReading reading = reading_of(test::switch_chain(4, 2));
  const auto silent =
      std::make_shared<const fabric::DeviceReading>(fabric::DeviceReading{.contact = fabric::Contact::silent});
  reading.devices[2] = reading.devices[3] = reading.devices[4] = silent;
  EXPECT_THAT(summaries({&reading}), ElementsAre(StartsWith("device_unresponsive switch1:")));
}

TEST(DiagnoseTest, ABurstIsReportedForAWindowAndHistoryStaysSmall) {
  const fabric::Topology topology = test::switch_chain(2, 2);
  History history;
  for (Duration time = 0s; time < 30min; time += 15s) {
    const fabric::FabricReading reading = reading_of(topology, time, time < 10min ? 0 : 10);
    history.record(reading, Options{}.window);
    ASSERT_LE(history.fabric.size(), 7);
    const std::size_t found = summaries({.fabric = &reading, .history = &history}).size();
    if (time < 15min || time > 17min) {
      ASSERT_EQ(found, time >= 10min && time < 15min ? 1 : 0) << format_duration(time);
    }
  }
}

TEST(DiagnoseTest, ATrickleOverALongGapIsNoBurst) {
  const fabric::Topology topology = test::switch_chain(2, 2);
  History history;
  history.record(reading_of(topology), Options{}.window);
  const fabric::FabricReading reading = reading_of(topology, 10h, 50);
  EXPECT_THAT(summaries({.fabric = &reading, .history = &history}), IsEmpty());
}

std::vector<std::string> roce_summaries(const host::Roce& roce) {
  host::Device device{"mlx5_0"};
  device.ports.push_back({.number = 1, .state = host::Port::kActive, .roce = roce});
  const host::HostReading reading{.devices = {std::make_shared<const host::Device>(device)}};
  return summaries({.host = &reading});
}

TEST(DiagnoseTest, Pfc) {
  const auto link = [](const char* name, std::uint8_t pfc) {
    return host::RoceLink{.netdev = name, .dcb = host::Dcb{pfc}};
  };
  EXPECT_THAT(roce_summaries({.links = {link("eth0", 0)}}),
              ElementsAre("roce_pfc_off mlx5_0 port 1 (eth0): PFC is off on every priority"));
  EXPECT_THAT(roce_summaries({.priority = {{3, "flag"}}, .links = {link("eth0", 0b10000)}}),
              ElementsAre(testing::HasSubstr("off on priority 3")));
  EXPECT_THAT(roce_summaries({.links = {link("eth0", 0b11000), link("eth1", 0b01000)}}),
              ElementsAre("roce_pfc_off mlx5_0 port 1 (eth1): PFC is off on priority 4, and on for eth0"));
  EXPECT_THAT(roce_summaries({.links = {link("eth0", 0b11000), {"unknown"}}}), IsEmpty());
}

TEST(DiagnoseTest, MembersWithDifferentMtus) {
  EXPECT_THAT(roce_summaries({.links = {{"eth0", 9000}, {"eth1", 1500}}}), ElementsAre(StartsWith("roce_mtu")));
}

}  // namespace
}  // namespace ibx::diagnosis
