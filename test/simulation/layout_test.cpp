// A fabric that was built or set up wrongly, through seeded weeks of other trouble.
#include <filesystem>

#include "simulation/incidents.h"
#include "simulation/story.h"

namespace ibx::simulation {
namespace {

struct LayoutFault {
  const char* check;
  void (*set)(Model& model, bool is_wrong);
};

// The cables that LayoutTest adds come last: those of the hosts, and then two uplinks.
constexpr std::array<LayoutFault, 4> kLayoutFaults{{
    {"rail_missing", [](Model& model, bool is_wrong) { model.cables.end()[-3].is_plugged = !is_wrong; }},
    {"uplinks_missing", [](Model& model, bool is_wrong) { model.cables.back().is_plugged = !is_wrong; }},
    {"partition_mismatch",
     [](Model& model, bool is_wrong) { model.nodes[Model::kFirstRail].p_key = is_wrong ? 0x8005 : 0xffff; }},
    {"route_broken",
     [](Model& model, bool is_wrong) {
       model.nodes[Model::kOwnLeaf + 1].lost_route = is_wrong ? model.nodes[Model::kFirstRail + 1].lid : 0;
     }},
}};

class LayoutTest : public StoryTest, public testing::WithParamInterface<std::tuple<LayoutFault, unsigned>> {
 protected:
  // The exporter first meets the fabric with its fault.
  LayoutTest() {
    cluster.stop_exporter(/*is_killed=*/true);
    std::filesystem::remove_all(cluster.directory);
    model.add_third_rail();
    std::get<0>(GetParam()).set(model, /*is_wrong=*/true);
    model.run_manager();
    cluster.start_exporter();
    look(1s);
  }
};

TEST_P(LayoutTest, AFaultThatWasThereFirstStandsAloneUntilItIsMended) {
  const auto& [fault, seed] = GetParam();
  ASSERT_THAT(checks(), ElementsAre(fault.check));
  std::mt19937 chance(seed);
  for (int step = 0; step < 12; ++step) {
    const auto troubles = troubles_of_the_exporter();
    SCOPED_TRACE(troubles[chance() % troubles.size()].happen(cluster, chance()));
    look(std::array<Duration, 3>{20s, 40min, 72h}[chance() % 3]);
    ASSERT_THAT(checks(), ElementsAre(fault.check));
  }
  cluster.set_disk(Disk::healthy);
  look(1min);
  EXPECT_THAT(reasons(), IsEmpty());
  fault.set(model, /*is_wrong=*/false);
  for (int turn = 0; turn < 2; ++turn) look(2h);
  EXPECT_EQ(get("findings").at("status"), "ok") << get("findings").dump();
  EXPECT_THAT(reasons(), ElementsAre("repaired"));
}

INSTANTIATE_TEST_SUITE_P(Seeds, LayoutTest, testing::Combine(testing::ValuesIn(kLayoutFaults), testing::Range(0U, 3U)),
                         [](const auto& test) {
                           return fmt::format("{}_{}", std::get<0>(test.param).check, std::get<1>(test.param));
                         });

}  // namespace
}  // namespace ibx::simulation
