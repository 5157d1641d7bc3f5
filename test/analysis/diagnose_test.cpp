#include <gmock/gmock.h>

#include "infiniband_exporter/analysis/tracker.h"
#include "infiniband_exporter/analysis/verdict/verdict.h"
#include "rig/fake_fabric.h"

namespace ibx::analysis {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

constexpr CounterId kErrors = counter_id("port_symbol_error_total");

// A tracker that is told made-up readings, by a clock of its own.
class Story {
 public:
  explicit Story(const Topology& first = test::switch_chain(2, 2)) { discover(first); }

  void discover(Topology topology) {
    topology.started_at = topology.discovered_at = clock.now();
    tracker_.update([&](state::Store& store) { store.take(topology, {}); });
  }

  // Every device answers with the counters that were set, but for those that `change` alters.
  void read(const std::function<void(FabricReading&)>& change = {}) {
    FabricReading reading;
    reading.topology = tracker_.latest().world->topology;
    reading.time = clock.now();
    reading.finished = true;
    for (DeviceIndex index = 0; index < reading.topology->devices.size(); ++index)
      reading.devices.push_back(answer(index));
    if (change) change(reading);
    tracker_.update([&](state::Store& store) { store.take(reading); });
  }

  std::shared_ptr<const DeviceReading> answer(DeviceIndex index) {
    DeviceReading device{clock.now(), {Group::base}, Contact::answered};
    for (const Port& port : tracker_.latest().world->topology->devices[index].ports) {
      PortReading& reading = device.ports.emplace_back(
          PortReading{port.number, states.contains({index, port.number}) ? states[{index, port.number}] : port.state});
      for (const CounterId id : state::kFollowed) reading.set(id, counters[{index, port.number, id}], false);
    }
    return std::make_shared<const DeviceReading>(device);
  }

  std::shared_ptr<const DeviceReading> silence() {
    return std::make_shared<const DeviceReading>(DeviceReading{clock.now(), {Group::base}, Contact::silent});
  }

  const Report& report() const { return *tracker_.latest().report; }

  std::vector<std::string> doubts() const {
    std::vector<std::string> lines;
    for (const Doubt& doubt : Judge(tracker_.latest()).judge().doubts) lines.push_back(doubt.message);
    return lines;
  }
  std::vector<std::string> summaries() const {
    std::vector<std::string> lines;
    for (const Finding& finding : report().findings)
      lines.push_back(fmt::format("{} {}", finding.check, finding.summary()));
    return lines;
  }

  test::FakeClock clock;
  std::map<std::tuple<DeviceIndex, unsigned, CounterId>, std::uint64_t> counters;
  std::map<std::pair<DeviceIndex, unsigned>, PortState> states;
  std::vector<std::string> events;  // But for those of findings.

 private:
  Tracker tracker_{{.parts = {true, {{Group::base}, {Group::base}, true}}},
                   {},
                   clock,
                   [this](const state::Memory& /*memory*/, const std::vector<Event>& reported, const auto& /*notes*/) {
                     for (const Event& event : reported) {
                       if (event.check.empty()) events.push_back(event.type + " " + event.summary);
                     }
                   }};
};

TEST(DiagnoseTest, TwoMasters) {
  Story story;
  story.read([](FabricReading& reading) {
    reading.subnet_managers = {{{1, SmState::master}, {0x100, SmState::master}}, {}, true};
  });
  EXPECT_THAT(story.summaries(), ElementsAre(StartsWith("sm_multiple_masters the fabric: host (")));
}

TEST(DiagnoseTest, TwoNodesWithOnePortGuid) {
  Topology topology = test::switch_chain(2, 2);
  topology.devices[2].guid = topology.devices[1].guid;
  topology.finish();
  EXPECT_THAT(Story(topology).summaries(), ElementsAre("duplicate_address switch1: has the same GUID as switch0"));
  EXPECT_FALSE(Shard{}.owns(topology.devices[2])) << "its series would be written twice";
}

TEST(DiagnoseTest, ALinkBelowWhatBothEndsHaveEnabled) {
  Topology topology = test::switch_chain(2, 2);
  Port& near = topology.devices[1].ports[1];
  Port& far = topology.devices[2].ports[0];
  near.rate = far.rate = {2, Speed::ndr};
  near.enabled = far.enabled = {0b10110, 1U << static_cast<unsigned>(Speed::ndr)};
  EXPECT_THAT(
      Story(topology).summaries(),
      ElementsAre("link_degraded switch0 port 2 to switch1 port 1: runs at 2x NDR, and both ends have 4x NDR enabled"));
  far.enabled.lanes = 0b110;  // A split port.
  EXPECT_THAT(Story(topology).summaries(), IsEmpty());
}

TEST(DiagnoseTest, WhatLiesBehindADeadSwitchIsNotReported) {
  Story story(test::switch_chain(4, 2));
  story.read(
      [&](FabricReading& reading) { reading.devices[2] = reading.devices[3] = reading.devices[4] = story.silence(); });
  EXPECT_THAT(story.summaries(), ElementsAre(StartsWith("device_unresponsive switch1:")));
  EXPECT_THAT(story.doubts(), testing::Contains(HasSubstr("switch2, switch3")));
}

TEST(DiagnoseTest, ABurstIsReportedForAWindow) {
  Story story;
  for (Duration time = 0s; time < 30min; time += 15s, story.clock.advance(15s)) {
    story.counters[{2, 1, kErrors}] = time < 10min ? 0 : 10;
    story.read();
    ASSERT_EQ(story.summaries().size(), time >= 10min && time < 15min ? 1 : 0) << format_duration(time);
  }
}

TEST(DiagnoseTest, ACounterThatKeepsMovingCostsFewSteps) {
  state::Trend trend;
  for (std::uint64_t second = 0; second < 3600; ++second) {
    trend.record(std::array{std::optional(second)}, Time{} + second * 1s, 5min);
    ASSERT_LE(trend.steps.size(), 5);
  }
  EXPECT_EQ(trend.average(1, 5min).value_or(state::Rise{}).per_second(), 1);
}

TEST(DiagnoseTest, ATrickleOverALongGapIsNoBurstAndHidesNone) {
  Story story;
  story.read();
  story.clock.advance(40min);
  story.counters[{2, 1, kErrors}] = 15;
  story.read();
  EXPECT_THAT(story.summaries(), IsEmpty());
  story.clock.advance(1s);
  story.counters[{2, 1, kErrors}] += 50;
  story.read();
  EXPECT_THAT(
      story.summaries(),
      ElementsAre(
          "link_errors switch0 port 2 to switch1 port 1: SymbolErrorCounter +50 in 1s, counted at switch1 port 1"));
}

TEST(DiagnoseTest, WhatAPortDiscardsWhileItIsDownIsNoCongestion) {
  Story story;
  story.counters[{1, 2, kLinkDowned}] = 1;
  for (const PortState state : {PortState::down, PortState::down, PortState::active}) {
    story.states[{1, 2}] = state;
    story.counters[{1, 2, kTransmitDiscards}] += 500;
    story.read();
  }
  EXPECT_THAT(story.summaries(), IsEmpty());
  story.counters[{1, 2, kTransmitDiscards}] += 500;
  story.read();
  EXPECT_THAT(story.summaries(),
              ElementsAre(StartsWith("link_congested switch0 port 2 to switch1 port 1: discarded 500 packets")));
}

TEST(DiagnoseTest, RatesUseEachDevicesOwnTime) {
  Story story;
  story.read();
  story.clock.advance(1s);
  // Read nine seconds into the sweep, it has waited for 4% of the time, and not for 40%. A tick is 0.16 ns.
  story.counters[{2, 1, kTransmitWait}] = 2'500'000'000;
  story.counters[{1, 1, kTransmitWait}] = 1'250'000'000;
  story.read([&](FabricReading& reading) {
    story.clock.advance(9s);
    reading.devices[2] = story.answer(2);
  });
  EXPECT_THAT(story.summaries(),
              ElementsAre(StartsWith("link_congested switch0 port 1 to host: waited to send for 20%")));
}

TEST(DiagnoseTest, AFindingStandsUntilItsOwnDeviceIsReadAgain) {
  Story story(test::switch_chain(3, 4));
  story.read();
  story.counters[{3, 3, kErrors}] = 50;
  story.read();
  const WallTime since = story.report().findings.at(0).since;
  const auto stands = [&] {
    return std::ranges::any_of(story.report().findings, [&](const Finding& finding) {
      return finding.check == "link_errors" && finding.since == since;
    });
  };
  story.clock.advance(1h);
  story.read([](FabricReading& reading) { reading.devices[3] = nullptr; });
  EXPECT_TRUE(stands());
  EXPECT_THAT(story.doubts(), testing::Contains("1 switch is not read in the last 5m: switch2"));
  story.read([&](FabricReading& reading) { reading.devices[3] = story.silence(); });
  EXPECT_TRUE(stands());
  story.discover(test::switch_chain(1, 4));
  EXPECT_TRUE(stands());
  story.discover(test::switch_chain(3, 4));
  EXPECT_TRUE(stands());
  story.read();
  EXPECT_TRUE(stands()) << "its link has only just come back";
  story.clock.advance(5min);
  story.read();
  EXPECT_THAT(story.summaries(), IsEmpty());
}

TEST(TimelineTest, AFallIsToldOnceInWhateverOrderItShows) {
  Story story;
  story.read();
  const auto step = [&](std::optional<PortState> state, std::uint64_t downs) {
    story.clock.advance(9s);
    if (state) story.states[{1, 2}] = *state;
    story.counters[{1, 2, kLinkDowned}] = story.counters[{2, 1, kLinkDowned}] = downs;
    story.read();
    return std::exchange(story.events, {});
  };
  EXPECT_THAT(step(PortState::down, 0), ElementsAre("link_down switch0/2 - switch1/1 went down"));
  EXPECT_THAT(step(PortState::active, 1), ElementsAre("link_up switch0/2 - switch1/1 went down, and was up 9 s later"));
  EXPECT_THAT(
      step({}, 2),
      ElementsAre("link_bounced switch0/2 - switch1/1 went down, and was up again within 9 s (2nd time in 24 h)"));
  EXPECT_THAT(step(PortState::unknown, 3), IsEmpty());
  EXPECT_THAT(step(PortState::down, 3), ElementsAre("link_down switch0/2 - switch1/1 went down (3rd time in 24 h)"));
  EXPECT_THAT(step(PortState::active, 3), ElementsAre(StartsWith("link_up")));
  EXPECT_THAT(step({}, 11),
              ElementsAre(HasSubstr("went down 8 times, and was up again within 9 s (11th time in 24 h)")));
  EXPECT_THAT(step({}, 0), IsEmpty()) << "a reset is no fall";
  story.clock.advance(25h);
  step({}, 0);
  EXPECT_THAT(step({}, 1), ElementsAre(testing::EndsWith("within 9 s")));
}

TEST(TimelineTest, ARateThatChangesAndASwitchThatLeavesAndReturns) {
  Story story;
  Topology slow = test::switch_chain(2, 2);
  slow.devices[1].ports[1].rate = slow.devices[2].ports[0].rate = {1, Speed::ndr};
  story.discover(slow);
  story.discover(test::switch_chain(1, 2));
  story.clock.advance(5min);
  story.discover(test::switch_chain(2, 2));
  EXPECT_THAT(story.events,
              ElementsAre("link_rate_changed switch0/2 - switch1/1 runs at 1x NDR, and ran at 4x NDR",
                          "device_vanished switch1 vanished from the fabric",
                          "link_down switch0/2 - switch1/1 went down", "device_returned switch1 is back after 5m",
                          "link_up switch0/2 - switch1/1 went down, and was up 5m later",
                          "link_rate_changed switch0/2 - switch1/1 runs at 4x NDR, and ran at 1x NDR"));
}

std::vector<std::string> roce_summaries(const host::Roce& roce) {
  host::Device device{"mlx5_0"};
  device.ports.push_back({.number = 1, .state = host::Port::kActive, .link_layer = "Ethernet", .roce = roce});
  const host::HostReading reading{.devices = {std::make_shared<const host::Device>(device)}};
  const Snapshot snapshot =
      Tracker({.parts = {.host = true}}, {}, system_clock()).update([&](state::Store& store) { store.take(reading); });
  std::vector<std::string> lines;
  for (const Finding& finding : snapshot.report->findings)
    lines.push_back(fmt::format("{} {}", finding.check, finding.summary()));
  return lines;
}

TEST(DiagnoseTest, LinksThatAreSlowerByDesign) {
  Topology topology = test::switch_chain(6, 2);
  const auto run_at = [&](Speed speed) {
    for (Device& device : topology.devices) {
      for (Port& port : device.ports) {
        port.enabled = {0b10110, 1U << static_cast<unsigned>(Speed::edr) | 1U << static_cast<unsigned>(Speed::hdr)};
        port.rate = {
            4, device.is_switch() && port.has_peer() && topology.devices[port.peer].is_switch() ? speed : Speed::hdr};
      }
    }
  };
  run_at(Speed::edr);
  EXPECT_THAT(Story(topology).summaries(), IsEmpty());
  run_at(Speed::hdr);
  std::ranges::find_if(topology.devices, &Device::is_switch)->ports[1].rate.speed = Speed::edr;
  EXPECT_THAT(Story(topology).summaries(), ElementsAre(HasSubstr("runs at 4x EDR, and both ends have 4x HDR enabled")));
}

TEST(DiagnoseTest, LinkDownsOfABootAreNoFlapping) {
  const auto findings_after = [](Time first) {
    Tracker tracker({.parts = {.host = true}}, {}, system_clock());
    for (const auto& [time, downs] : {std::pair(first, 0U), {Time(30s), 3U}}) {
      host::Device device{.name = "mlx5_0", .time = time};
      device.ports.push_back({.number = 1, .state = host::Port::kActive, .counters = {{"link_downed", downs}}});
      const host::HostReading reading{.time = time, .devices = {std::make_shared<const host::Device>(device)}};
      tracker.update([&](state::Store& store) { store.take(reading); });
    }
    return tracker.latest().report->findings.size();
  };
  EXPECT_EQ(findings_after(Time(10s)), 1);
  EXPECT_EQ(findings_after(Time(-60s)), 0);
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
}  // namespace ibx::analysis
