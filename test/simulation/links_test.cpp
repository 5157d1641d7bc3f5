// Links that fail slowly or now and then, hosts that only reboot, and what an operator answers.
#include "infiniband_exporter/questions/question.h"
#include "infiniband_exporter/state/names.h"
#include "simulation/story.h"

namespace ibx::simulation {
namespace {

class LinkStoryTest : public StoryTest {
 protected:
  void bounce(Cable& cable, Duration then) {
    model.bounce(cable, 1);
    look(then);
  }

  bool forget(const std::string& match) {
    const auto route = std::ranges::find(app::all_queries(), "forget", &app::Query::name);
    app::Observer& observer = cluster.exporter->main();
    const web::Request request{"POST", "", {{"match", match}}};
    const auto latest = [&](Duration /*max_age*/) { return observer.latest(); };
    return route->answer({request, cluster.exporter->config(), observer, cluster.clock, true, latest}).has_value();
  }

  Json link_of(const std::string& match) {
    return get("links", {{"match", match}, {"since", "60d"}}).at("links").at(0);
  }

  void fit_cable(Cable& cable, unsigned serial) {
    cable.is_plugged = false;
    look(1min);
    std::tie(cable.is_plugged, cable.serial) = std::pair(true, serial);
    for (int turn = 0; turn < 2; ++turn) look(16min);
  }

  // Its counters start again. The switch counts the fall, and then those of firmware and driver.
  void reboot(std::span<Cable> cables, unsigned more_downs, bool is_seen_down) {
    for (Cable& cable : cables) model.nodes[cable.ends[1].node].is_on = false;
    model.count_downs();
    for (int turn = 0; turn < (is_seen_down ? 2 : 0); ++turn) look(1min);
    for (Cable& cable : cables) {
      model.bounce(cable, more_downs);
      model.nodes[cable.ends[1].node].counters.clear();
      model.nodes[cable.ends[1].node].is_on = true;
    }
    for (int turn = 0; turn < 2; ++turn) look(1min);
  }

  std::size_t times_raised(const char* check) {
    return std::ranges::count(column(get("events", {{"type", "finding_raised"}}).at("events"), "check"), check);
  }

  Cable& host_cable = model.cables[2];
};

TEST_F(LinkStoryTest, ALinkThatDropsEvery200SecondsIsReportedAndStaysSo) {
  for (int drop = 1; drop <= 70; ++drop) {
    bounce(host_cable, 198s);
    if (drop == 30) restart();
    ASSERT_EQ(checks(), std::vector<std::string>(drop >= 3 ? 1 : 0, "link_flapping")) << drop;
  }
  EXPECT_EQ(times_raised("link_flapping"), 1);
  EXPECT_EQ(link_of("node1 mlx5_0").at("downs"), 70);
}

TEST_F(LinkStoryTest, ThreeDropsInANightStandUntilTheLinkHasBeenCalmForTwelveHours) {
  for (int drop = 0; drop < 3; ++drop) {
    EXPECT_THAT(checks(), IsEmpty());
    look(3h);
    bounce(uplink, 1min);
  }
  restart();
  for (int hour = 0; hour < 11; ++hour) {
    look(1h);
    ASSERT_THAT(checks(), ElementsAre("link_flapping"));
  }
  EXPECT_THAT(column(get("cables", {{"work_list", "1"}}).at("work"), "action"), ElementsAre("replace"));
  look(1h);
  EXPECT_THAT(checks(), IsEmpty());
  EXPECT_THAT(reasons(), ElementsAre("repaired"));
}

TEST_F(LinkStoryTest, ARackThatRebootsFiveTimesADayRaisesNothing) {
  for (unsigned boot = 0; boot < 10; ++boot) {
    reboot(std::span(model.cables).subspan(2, std::size_t{2} * Model::kComputeHosts), boot % 4, boot % 3 == 0);
    EXPECT_EQ(get("findings").at("status"), "ok") << boot;
    look(boot % 5 == 4 ? 16h : 2h);
  }
  EXPECT_EQ(times_raised("link_flapping"), 0);
  const Json link = link_of("node1 mlx5_0");
  EXPECT_EQ(link.at("downs"), 0);
  EXPECT_EQ(link.at("reboot_downs"), 23);
}

TEST_F(LinkStoryTest, AHostWithOneAdapterRebootsIfItStaysDownAndFlapsIfItDoesNot) {
  for (int boot = 0; boot < 4; ++boot) {
    reboot(std::span(model.cables).subspan(1, 1), 2, /*is_seen_down=*/true);
    look(1h);
  }
  EXPECT_EQ(times_raised("link_flapping"), 0);
  for (int drop = 0; drop < 3; ++drop) bounce(model.cables[1], 1h);
  EXPECT_THAT(checks(), ElementsAre("link_flapping"));
}

TEST_F(LinkStoryTest, ASpineThatRestartsMakesNoLinkFlap) {
  for (int boot = 0; boot < 4; ++boot) {
    spine.is_on = false;
    model.count_downs();
    if (boot % 2 == 0) look(1min);
    spine.counters.clear();
    spine.is_on = true;
    for (const Duration pause : {Duration(1min), Duration(1h)}) look(pause);
  }
  EXPECT_EQ(times_raised("link_flapping"), 0);
}

TEST_F(LinkStoryTest, AllLinksOfAHostThatKeepFallingTogetherAreNoReboots) {
  for (int drop = 0; drop < 15; ++drop) {
    model.bounce(model.cables[3], 1);
    bounce(host_cable, 198s);
  }
  EXPECT_THAT(checks(), ElementsAre("link_flapping", "link_flapping"));
}

TEST_F(LinkStoryTest, ANewCableOrForgetLetsALinkStartAfresh) {
  for (int drop = 0; drop < 3; ++drop) bounce(host_cable, 1h);
  fit_cable(host_cable, 99);
  EXPECT_THAT(checks(), IsEmpty());
  EXPECT_THAT(reasons(), Contains("replaced"));
  for (int drop = 0; drop < 3; ++drop) bounce(host_cable, 20s);
  ASSERT_THAT(checks(), ElementsAre("link_flapping"));
  ASSERT_TRUE(forget("SN99"));
  EXPECT_THAT(checks(), IsEmpty());
  restart();
  bounce(host_cable, 1h);
  EXPECT_THAT(checks(), IsEmpty());
  for (int drop = 0; drop < 2; ++drop) bounce(host_cable, 1h);
  restart();
  EXPECT_THAT(checks(), ElementsAre("link_flapping"));
}

TEST_F(LinkStoryTest, ForgetRetiresADeadSwitchAndNotItsNextDeath) {
  spine.is_on = false;
  look(1min);
  ASSERT_TRUE(forget("spine1"));
  EXPECT_EQ(get("findings").at("status"), "ok");
  restart();
  EXPECT_EQ(get("findings").at("status"), "ok");
  EXPECT_THAT(reasons(), Contains("retired"));
  for (const bool is_on : {true, false}) {
    spine.is_on = is_on;
    for (int turn = 0; turn < 2; ++turn) look(10min);
  }
  restart();
  EXPECT_THAT(checks(), ElementsAre("device_unresponsive"));
}

TEST_F(LinkStoryTest, TheRecordTellsAFaultThatMovesWithTheCableFromOneThatStaysWithThePort) {
  Cable& other = model.cables[4];
  const unsigned suspect = host_cable.serial;
  for (int drop = 0; drop < 4; ++drop) bounce(host_cable, 1h);
  fit_cable(host_cable, 99);
  fit_cable(other, suspect);
  EXPECT_EQ(link_of(fmt::format("SN{}", suspect)).at("fault_follows"), "");
  for (int drop = 0; drop < 4; ++drop) bounce(other, 1h);
  const Json moved = link_of(fmt::format("SN{}", suspect));
  EXPECT_EQ(moved.at("peer"), "node2 mlx5_0");
  EXPECT_EQ(moved.at("downs"), 9);  // One of them is its pulling.
  EXPECT_EQ(moved.at("fault_follows"), "cable");
  EXPECT_EQ(link_of("SN99").at("downs"), 0);
  for (int drop = 0; drop < 4; ++drop) bounce(host_cable, 1h);
  EXPECT_EQ(link_of("SN99").at("fault_follows"), "port");
  EXPECT_EQ(link_of("SN5").at("state"), "replaced");
}

TEST_F(LinkStoryTest, AFadingOpticIsReportedInGoodTimeThroughRestartsAndEndsWhenItIsCleaned) {
  constexpr double kDbADay = 2.5 / 7;
  const double limit_day = 10 * std::log10(900.0 / 50) / kDbADay;
  double day = 0;
  for (int turn = 0; checks().empty() && day < limit_day; ++turn) {
    uplink.microwatts = 900 * std::pow(10, -kDbADay * day / 10);
    look(6h);
    if (turn % 20 == 7) restart();
    day += 0.25;
  }
  ASSERT_THAT(checks(), ElementsAre("cable_fading"));
  EXPECT_NEAR(limit_day - day, 14, 1);
  const Json worst = get("links", {{"since", "30d"}, {"worst", "1"}}).at("links").at(0);
  EXPECT_NEAR(worst.at("days_to_limit").get<double>(), 14, 1);
  EXPECT_NEAR(worst.at("receive_dbm_first").get<double>() - worst.at("receive_dbm_last").get<double>(), kDbADay * day,
              0.5);
  cluster.config.collectors.enabled.insert("cable");
  restart();
  EXPECT_THAT(cluster.get("/metrics").value(), testing::HasSubstr("\ninfiniband_switch_cable_days_to_limit{"));
  uplink.microwatts = 850;
  look(20min);
  EXPECT_THAT(checks(), IsEmpty());
  EXPECT_THAT(reasons(), ElementsAre("repaired"));
}

TEST_F(LinkStoryTest, ANewCableEndsAFadeWhicheverEndIsReadFirst) {
  for (const std::size_t bad_end : {0, 1}) {
    Cable& cable = model.cables[2 + bad_end];
    std::tie(cable.fades, cable.bad_end) = std::pair(true, bad_end);
    for (int turn = 0; turn < 7 * 4; ++turn) look(6h);
    ASSERT_THAT(checks(), ElementsAre("cable_fading"));
    cable = {.ends = cable.ends, .serial = ++model.last_serial};
    for (int minute = 0; minute < 31; ++minute) look(1min);
    EXPECT_THAT(checks(), IsEmpty());
  }
}

TEST_F(LinkStoryTest, AFallIsNotCountedAgainAtItsOtherEndWhenTheMemoryIsReadLate) {
  cluster.stop_exporter(/*is_killed=*/false);
  cluster.set_disk(Disk::busy);
  cluster.start_exporter();
  look(1min);
  bounce(uplink, 1min);
  cluster.set_disk(Disk::healthy);
  for (const Duration pause : {Duration(31min), Duration(1min)}) look(pause);
  EXPECT_EQ(get("events", {{"type", "link_bounced"}}).at("events").size(), 1);
}

TEST_F(LinkStoryTest, ALeafThatWasCutOffDoesNotCountItsLinkDownAgain) {
  model.cables[model.cables.size() - 2].is_plugged = false;
  look(6min);
  uplink.is_plugged = false;
  look(6min);
  uplink.is_plugged = true;
  for (const Duration pause : {Duration(40min), Duration(6min), Duration(6min)}) look(pause);
  EXPECT_THAT(get("events", {{"type", "link_bounced"}}).at("events"), IsEmpty());
}

TEST_F(LinkStoryTest, RecordsGrowCoarserAndEndWithTheRetentionWhateverTheDateSays) {
  bounce(uplink, 1min);
  cluster.clock.set_error(2400h);
  look(10min);
  cluster.clock.set_error(0h);
  look(72h);
  const Json history = link_of("leaf2/7").at("history");
  EXPECT_EQ(history.front().at("hours"), 24);
  EXPECT_EQ(history.back().at("hours"), 1);
  EXPECT_EQ(link_of("leaf2/7").at("downs"), 1);
  look(24h * 89);
  EXPECT_EQ(get("links", {{"since", "200d"}}).at("links").at(0).at("downs"), 0);
}

TEST_F(LinkStoryTest, TheTimesAtWhichNobodyWatchedAreListed) {
  for (int turn = 0; turn < 3; ++turn) look(10min);
  EXPECT_THAT(get("events").at("gaps"), IsEmpty());
  cluster.stop_exporter(/*is_killed=*/false);
  cluster.pass(5min);
  cluster.start_exporter();
  look(1s);
  model.cables[0].is_plugged = false;
  look(1min);
  look(1min);
  model.cables[0].is_plugged = true;
  for (int turn = 0; turn < 2; ++turn) look(1min);
  EXPECT_EQ(get("events").at("gaps").size(), 2);
}

}  // namespace
}  // namespace ibx::simulation
