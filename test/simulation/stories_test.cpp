// Histories that once gave a wrong verdict, and that need a clock or a race which ibsim cannot give.
#include "infiniband_exporter/analysis/layout/paths.h"
#include "simulation/story.h"

namespace ibx::simulation {
namespace {

TEST_F(StoryTest, AHostIsNotAliveByALinkThatFellTooAndWhoseStateWasLost) {
  Node& unread_leaf = model.nodes[Model::kOwnLeaf + 1];
  for (const NodeIndex adapter : {Model::kFirstRail, Model::kFirstRail + 1}) model.nodes[adapter].is_on = false;
  unread_leaf.ignores_port_info = true;
  model.count_downs();
  cluster.pass(6min);
  cluster.get("/metrics");
  const auto& findings = cluster.exporter->main().latest().report->findings;
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings.front().severity, Severity::info);
}

TEST_F(StoryTest, ALinkThatWasLastSeenDownIsNoWarningWhenItsHostBootsUnseen) {
  const auto power = [&](bool is_on) {
    for (Node& adapter : std::span(model.nodes).subspan(Model::kFirstRail)) adapter.is_on = is_on;
  };
  power(false);
  look(6min);
  model.nodes[Model::kOwnLeaf + 1].ignores_perfmgt = model.nodes[Model::kOwnLeaf + 1].ignores_port_info = true;
  look(20s);
  power(true);
  for (int turn = 0; turn < 3; ++turn) {
    look(20s);
    EXPECT_THAT(column(get("events").at("events"), "summary"),
                testing::Each(testing::Not(testing::HasSubstr("while the host is alive"))));
  }
}

TEST_F(StoryTest, ASwitchThatDiesOnFridayIsDeadOnMonday) {
  spine.is_on = false;
  for (int day = 0; day < 30; ++day) look(24h);
  restart();
  EXPECT_THAT(checks(), ElementsAre("device_unresponsive"));
  EXPECT_THAT(reasons(), IsEmpty());
  cluster.config.lifetimes.of_switches = 1h;
  restart();
  EXPECT_THAT(checks(), IsEmpty());
  EXPECT_THAT(reasons(), ElementsAre("expired"));
}

TEST_F(StoryTest, AWrongDateForgetsNothingAndTellsNothingTwice) {
  cluster.config.lifetimes.of_switches = 24h;
  restart();
  spine.is_on = false;
  look(1min);
  const auto summaries = [&] {
    std::vector<std::string> all = column(get("events").at("events"), "summary");
    std::erase_if(all, [](const std::string& summary) { return summary.starts_with("the exporter started"); });
    return all;
  };
  const std::vector<std::string> reported = summaries();
  for (const std::chrono::hours error : {30h, 2400h, -48h}) {
    cluster.clock.set_error(error);
    look(6min);
    cluster.stop_exporter(/*is_killed=*/false);
    cluster.clock.set_error(0h);
    cluster.start_exporter();
    look(1min);
    EXPECT_THAT(checks(), ElementsAre("device_unresponsive")) << error.count();
    EXPECT_EQ(summaries(), reported) << error.count();
  }
  cluster.stop_exporter(/*is_killed=*/true);
  cluster.clock.reboot();
  cluster.clock.set_error(2400h);
  cluster.start_exporter();
  look(1min);
  EXPECT_THAT(checks(), ElementsAre("device_unresponsive"));
  EXPECT_EQ(summaries(), reported);
}

TEST_F(StoryTest, ErrorsStandThroughABounceUntilAWholeWindowIsCalm) {
  PortCounters& counters = model.nodes[uplink.ends[0].node].counters[uplink.ends[0].port];
  counters.errors += 5000;
  look(15s);
  model.bounce(uplink, 1);
  counters.errors += 4000;
  for (int minute = 0; minute < 5; ++minute) {
    look(1min);
    EXPECT_THAT(checks(), ElementsAre("link_errors"));
  }
  look(1min);
  EXPECT_THAT(reasons(), ElementsAre("repaired"));
}

TEST_F(StoryTest, ALinkThatBouncesEvery150SecondsStaysFlapping) {
  for (int reading = 0; reading < 150; ++reading) {
    if (reading % 10 == 0) model.bounce(uplink, 1);
    look(12900ms);
    ASSERT_EQ(checks(), std::vector<std::string>(reading >= 20 ? 1 : 0, "link_flapping")) << reading;
  }
  look(6min);
  EXPECT_THAT(checks(), ElementsAre("link_flapping"));
  look(12h);
  EXPECT_THAT(reasons(), ElementsAre("repaired"));
}

TEST_F(StoryTest, AFadingCableThatDiesKeepsItsFindingItsDataAndItsChore) {
  uplink.is_dim = true;
  look(31min);
  uplink.is_plugged = false;
  const app::Parameters its{{"match", fmt::format("leaf2/{}", uplink.ends[0].port)}};
  for (const bool restarts : {false, true}) {
    restarts ? restart() : look(31min);
    EXPECT_THAT(checks(), ElementsAre("link_down", "cable_alarm"));
    EXPECT_THAT(column(get("cables", {{"work_list", "1"}}).at("work"), "action"), ElementsAre("replace"));
    const Json cable = get("cables", its).at("cables").at(0);
    EXPECT_EQ(cable.at("state"), "down");
    EXPECT_THAT(column(cable.at("ends"), "serial_number"), Contains(fmt::format("SN{}", uplink.serial)));
    EXPECT_TRUE(restarts || cable.dump().find("receive_watts") != std::string::npos);
  }
  EXPECT_THAT(reasons(), IsEmpty());
}

// Wherever in the sweep the new routes arrive.
TEST_F(StoryTest, ASpineThatDiesAccusesNoOtherSwitch) {
  for (unsigned mads = 0; mads < 150; ++mads) {
    Node& victim = model.nodes[mads % 2];
    victim.is_on = false;
    model.count_downs();
    model.mads_until_manager_runs = mads / 2;
    cluster.pass(20s);
    cluster.get("/metrics");
    for (const Finding& finding : cluster.exporter->main().latest().report->findings)
      ASSERT_TRUE(finding.check != "device_unresponsive" || finding.place.guid == victim.guid)
          << finding.summary() << "; " << mads;
    victim.is_on = true;
    look(10min);
    look(10min);
  }
}

TEST_F(StoryTest, AnEntryAboveTheTablesTopIsNoRoute) {
  const app::Parameters ends{{"from", "node1"}, {"to", "node5"}};
  EXPECT_EQ(get("path", ends).at("status"), "ok");
  model.table_top = model.nodes.back().lid - 1;
  const Json path = get("path", ends);
  EXPECT_EQ(path.at("status"), "critical");
  EXPECT_THAT(column(path.at("paths"), "problem"),
              ElementsAre(testing::StartsWith("a black hole: leaf2 has no route")));
}

TEST_F(StoryTest, APathThatRunsOutOfTimeIsADoubt) {
  const analysis::Snapshot snapshot = cluster.exporter->main().latest();
  // The fabric stalls at the third request of the first trace, for longer than the router may take.
  struct Stalling final : mad::Transport {
    Result<> send(const mad::MadAddress& to, const mad::Mad& mad, Duration timeout) override {
      if (++sent == 5) std::this_thread::sleep_for(300ms);
      return real->send(to, mad, timeout);
    }
    Result<bool> receive(mad::Received& received, Duration wait) override { return real->receive(received, wait); }

    std::unique_ptr<mad::Transport> real;
    unsigned sent = 0;
  };
  const auto open = [&](const LocalPort& port) -> Result<std::unique_ptr<mad::Transport>> {
    auto transport = std::make_unique<Stalling>();
    transport->real = transports_to(model)(port).value();
    return transport;
  };
  sources::Router router(std::make_shared<mad::Service>(open, mad::Limits{.timeout = 1h}), /*is_paced=*/true, 200ms);
  const auto traces =
      router.trace(*snapshot.world->topology, analysis::choose_traces(*snapshot.world, "head", "node1:mlx5_0").value());
  const Json path = analysis::answer_of(analysis::Judge(snapshot).judge({.paths = &traces.value()}));
  EXPECT_EQ(path.at("status"), "unknown");
  EXPECT_THAT(column(path.at("doubt_details"), "code"), ElementsAre("path_unfinished", "path_unfinished"));
}

// Mostly for ThreadSanitizer. The model stands still, and only the MAD service's thread changes it.
TEST_F(StoryTest, TheUpdaterTheSurveyorAndTheRouterWorkSideBySide) {
  uplink.is_plugged = false;
  model.count_downs();
  model.run_manager();
  cluster.get("/metrics");
  std::vector<std::jthread> threads;
  threads.emplace_back([&] { cluster.exporter->main().run_what_is_due(); });
  threads.emplace_back(
      [&] { EXPECT_THAT(column(get("path", {{"from", "head"}, {"to", "node1"}}).at("paths"), "problem"), IsEmpty()); });
  threads.emplace_back([&] { EXPECT_FALSE(get("routes", {{"switch", "leaf1"}}).at("routes").empty()); });
  threads.emplace_back([&] { cluster.get("/metrics"); });
  threads.clear();
  EXPECT_THAT(checks(), ElementsAre("link_down"));
}

}  // namespace
}  // namespace ibx::simulation
