#include "infiniband_exporter/sources/discovery/walk.h"

#include <gmock/gmock.h>

#include <random>

#include "infiniband_exporter/mad/attributes.h"
#include "rig/fake_fabric.h"
#include "simulation/model.h"

namespace ibx::sources {
namespace {

// The simulation's fabric, for devices that lie, and for faults in the middle of a walk.
class WalkTest : public testing::Test {
 protected:
  Result<Topology> walk() {
    mad::Service service(simulation::transports_to(model, tamper), {});
    return walk_fabric(service, {"model0", "model0", 1, 1}, {}, [] { return false; });
  }

  static std::span<const std::uint8_t> route_of(const mad::Mad& request) { return {&request[129], request[7]}; }

  simulation::Model model{1};
  simulation::Tamper tamper;
};

TEST_F(WalkTest, FindsWhatTheModelHas) { EXPECT_EQ(walk().value().devices, model.discover().value().devices); }

TEST_F(WalkTest, FailsWithoutItsOwnLinkAndDoesNotFindAnEmptyFabric) {
  for (simulation::Cable& cable : model.cables) cable.is_plugged = false;
  EXPECT_EQ(walk().error().message, "model0 port 1 is down");
}

TEST_F(WalkTest, GoesRoundASwitchThatHangsAfterItWasRead) {
  const Topology whole = model.discover().value();
  const Device& far_leaf = *std::ranges::find_if(
      whole.devices, [](const Device& device) { return device.is_switch() && device.route->size() == 3; });
  const DeviceIndex own_leaf = whole.devices[*whole.local_device].ports.front().peer;
  const auto spine_behind = [&](std::uint8_t port) { return whole.devices[own_leaf].find_port(port)->peer; };
  tamper = [&](const mad::Mad& request, std::optional<mad::Mad>& reply) {
    const auto route = route_of(request);
    const bool is_after_the_probes = request[17] != IB_ATTR_NODE_INFO || route.size() > 3;
    if (route.size() >= 3 && is_after_the_probes && spine_behind(route[1]) == spine_behind((*far_leaf.route)[1]))
      reply.reset();
  };
  EXPECT_EQ(walk().value().devices, whole.devices);
}

TEST_F(WalkTest, WhateverDevicesAnswerEachLinkHasTwoEndsThatAgree) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::minstd_rand chance(seed);
    tamper = [&](const mad::Mad& request, std::optional<mad::Mad>& reply) {
      constexpr std::array kTelling{2, 3, 19, 27, 32, 33, 36};  // Type, ports, GUIDs, states and the port of entry.
      if (reply && request[7] > 0 && chance() % 30 == 0)
        (*reply)[64 + kTelling.at(chance() % kTelling.size())] = chance() % 12;
    };
    const Topology topology = walk().value();
    for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
      for (const Port& port : topology.devices[index].ports) {
        if (!port.has_peer()) continue;
        const Port* far = topology.devices.at(port.peer).find_port(port.peer_port);
        ASSERT_TRUE(far != nullptr && far->peer == index && far->peer_port == port.number) << "seed " << seed;
      }
    }
  }
}

TEST(KeyringTest, WithholdsAKeyThatALivePortRefusesUntilItChanges) {
  test::FakeClock clock;
  std::optional<mad::PortKeys> news = mad::PortKeys{0, {{1, 11}, {2, 22}}, {{{1, 1}, 2}}};
  mad::Keyring keys({[&] { return std::exchange(news, {}); }, [](const LocalPort& /*port*/) { return Guid{1}; }},
                    clock);
  const std::array<std::uint8_t, 2> route{1, 9};
  const auto to = [&](std::size_t hops) {
    return mad::Request::directed(IB_ATTR_NODE_INFO, std::span(route).first(hops));
  };
  const auto key_at = [&](std::size_t hops) { return keys.key_for(to(hops), {}); };
  EXPECT_THAT((std::array{key_at(0), key_at(1), key_at(2)}), testing::ElementsAre(11U, 22U, 0U));

  keys.note_answer(to(0), {});
  for (const std::size_t hops : {0, 0, 1, 1}) keys.note_refusal(to(hops), {});
  EXPECT_THAT((std::array{key_at(0), key_at(1)}), testing::Each(std::nullopt));
  clock.advance(24h);
  EXPECT_THAT((std::array{key_at(0), key_at(1)}), testing::ElementsAre(11U, std::nullopt));

  news = mad::PortKeys{0, {{1, 11}, {2, 23}}, {{{1, 1}, 2}}};
  clock.advance(1s);
  EXPECT_EQ(key_at(1), 23U);
}

}  // namespace
}  // namespace ibx::sources
