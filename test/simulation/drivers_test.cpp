#include "simulation/story.h"

namespace ibx::simulation {
namespace {

class DriversTest : public StoryTest {
 protected:
  DriversTest() : StoryTest({.has_own_host = true, .is_large = true}) {}

  std::vector<std::string> severities_of(std::string_view check) {
    look(1min);
    const Json report = get("findings");
    std::vector<std::string> severities;
    for (const Json& finding : report.at("findings")) {
      if (finding.at("check").get<std::string>() == check) severities.push_back(finding.at("severity"));
    }
    return severities;
  }

  std::vector<std::string> with_reporter(const char* driver, const char* name, std::uint64_t errors) {
    cluster.host.device("mlx5_1").driver = driver;
    cluster.host.device("mlx5_1").reporters = {{{name, errors > 0, errors}}};
    return severities_of("adapter_fault");
  }
};

TEST_F(DriversTest, AReporterThatNothingClearsCountsOnlyWhileItRises) {
  EXPECT_THAT(with_reporter("ice", "mdd", 3), IsEmpty());
  EXPECT_THAT(with_reporter("ice", "mdd", 4), ElementsAre("warning"));
  look(2h);
  EXPECT_THAT(severities_of("adapter_fault"), IsEmpty());
}

TEST_F(DriversTest, TheReporterFwIsOldNewsOnMlx5AndFatalOnBnxt) {
  EXPECT_THAT(with_reporter("mlx5_core", "fw", 1), IsEmpty());
  EXPECT_THAT(with_reporter("bnxt_en", "fw", 1), ElementsAre("critical"));
  EXPECT_THAT(with_reporter("bnxt_en", "fw", 0), IsEmpty());
}

TEST_F(DriversTest, AReporterThatIsNotKnownDrainsNoNode) {
  EXPECT_THAT(with_reporter("mlx5_core", "tx", 1), ElementsAre("warning"));
  EXPECT_THAT(with_reporter("mlx5_core", "tx", 0), IsEmpty());
  EXPECT_THAT(with_reporter("qede", "fw_fatal", 1), ElementsAre("info"));
}

TEST_F(DriversTest, IonicCountsCrcErrorsAndPausesInItsOwnStatistics) {
  using host::Statistic;
  cluster.host.device("mlx5_1").driver = "ionic";
  host::Port& port = cluster.host.port("mlx5_1");
  port.wires.front().crc_errors.reset();
  host::RoceLink& link = port.roce.value().links.front();
  link.statistics = {{{Statistic::crc_errors}, 9}, {{Statistic::pause_microseconds, "rx"}, 0}};
  EXPECT_THAT(severities_of("link_errors"), IsEmpty());
  link.statistics[{Statistic::crc_errors}] += 5000;
  EXPECT_THAT(severities_of("link_errors"), ElementsAre("warning"));
  link.dcb.value().pfc = 0;
  EXPECT_THAT(severities_of("roce_pfc_off"), ElementsAre("warning"));
}

TEST_F(DriversTest, EcnThatIsOffOnEveryPortIsOnlyASetting) {
  for (host::Device& device : cluster.host.devices) {
    if (!device.ports.front().roce) continue;
    for (host::RoceLink& link : device.ports.front().roce.value().links) link.ecn_reaction.fill(false);
  }
  EXPECT_THAT(severities_of("roce_ecn_off"), testing::AllOf(testing::Not(IsEmpty()), testing::Each("info")));
}

TEST_F(DriversTest, InterfacesThatAnswerArpOnlyForThemselvesDrainNoNode) {
  host::InterfaceAddress& first = cluster.host.port("mlx5_1").addresses.front();
  host::InterfaceAddress& second = cluster.host.port("mlx5_2").addresses.front();
  first.address = second.address + 1;
  first.arp = second.arp = host::InterfaceAddress::Arp{};
  EXPECT_THAT(severities_of("arp_ambiguous"), ElementsAre("warning"));
  first.arp = second.arp = {.ignore = 2, .announce = 1, .reverse_path_filter = 2};
  EXPECT_THAT(severities_of("arp_ambiguous"), ElementsAre("info"));
}

}  // namespace
}  // namespace ibx::simulation
