// Each check on a made-up site: it is silent while that is healthy, finds its fault there, and ends with the repair.

#include <gtest/gtest.h>
#include <unistd.h>

#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/log.h"
#include "simulation/drill_faults.h"
#include "simulation/history.h"

namespace ibx::simulation {
namespace {

struct FaultOfCheck {
  unsigned seed;  // It decides whether the site has a plan.
  unsigned fault;
};

std::string scratch_directory() { return fmt::format("{}/check-{}", testing::TempDir(), ::getpid()); }

// Each fault says which findings it calls for, once it is planted.
std::map<std::string, FaultOfCheck> find_faults_of_checks() {
  std::map<std::string, FaultOfCheck> faults;
  for (const bool has_plan : {false, true}) {
    Cluster cluster(1, scratch_directory(), {.has_own_host = true, .is_large = true, .has_plan = has_plan});
    for (unsigned index = 0; index < all_drill_faults().size(); ++index) {
      const DrillFault& fault = all_drill_faults()[index];
      if ((fault.needs & (has_plan ? DrillFault::kNoPlan : DrillFault::kPlan)) != 0) continue;
      const Planted planted = fault.plant(cluster, 0);
      for (const Expected& finding : planted.findings)
        faults.try_emplace(finding.check, FaultOfCheck{has_plan ? 2U : 1U, index});
      planted.repair();
    }
  }
  return faults;
}

using CheckTest = testing::TestWithParam<analysis::Check>;

TEST_P(CheckTest, FindsItsFaultAndNoOther) {
  log::configure(log::Level::none, log::Format::logfmt);
  static const std::map<std::string, FaultOfCheck> faults = find_faults_of_checks();
  const std::string check(GetParam().name);
  ASSERT_TRUE(faults.contains(check)) << "drill_faults.cpp has no fault for it";

  Cases cases;
  const Outcome outcome =
      kDrill.play(faults.at(check).seed, {{.incident = faults.at(check).fault}}, scratch_directory(), cases);
  if (outcome.violation) ADD_FAILURE() << outcome.violation->property << ": " << outcome.violation->what();
  EXPECT_GE(cases["drilled " + check], 1U);
  EXPECT_EQ(cases["a healthy site was read whole"], 2U);
}

INSTANTIATE_TEST_SUITE_P(All, CheckTest,
                         testing::ValuesIn(analysis::all_checks().begin(), analysis::all_checks().end()),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace ibx::simulation
