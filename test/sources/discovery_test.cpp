#include "infiniband_exporter/sources/discovery/discovery.h"

#include <gtest/gtest.h>

#include "infiniband_exporter/sources/discovery/libibnetdisc.h"

namespace ibx::sources {
namespace {

// Each whole discovery takes 20 s on this clock.
class SlowDiscoveryTest : public testing::Test, public Clock {
 protected:
  Time now() const override { return time; }
  Duration unix_offset() const override { return {}; }

  unsigned discoveries_after(Duration pause, const Changes& changes) {
    time += pause;
    discovery.refresh(changes);
    discovery.run_due_turns();
    return count;
  }

  Time time{1h};
  unsigned count = 0;
  Discovery discovery{{.discover = [this](const Cancelled& /*cancelled*/) { return time += 20s, ++count, Topology(); },
                       .ttl = 1h,
                       .publish = [](const Result<Topology>& /*topology*/, Duration /*took*/) {},
                       .has_thread = false},
                      *this};
};

TEST_F(SlowDiscoveryTest, AGreatChangeDoesNotWaitOutTheRestAfterARoutineOneButASecondChangeDoes) {
  const Changes great{.whole_in = 0s};
  EXPECT_EQ(discoveries_after(0s, {}), 1);
  EXPECT_EQ(discoveries_after(2s, great), 2);
  EXPECT_EQ(discoveries_after(2s, great), 2);
  EXPECT_EQ(discoveries_after(190s, {}), 2);
  EXPECT_EQ(discoveries_after(10s, {}), 3);
}

TEST(ProgressTest, AThreadThatComputesMakesProgressAndOneThatWaitsDoesNot) {
  std::atomic<unsigned> beats = 0;
  {
    const Periodic heart = beat_while_working(10ms, [&] { ++beats; });
    while (beats < 3) continue;
  }
  beats = 0;
  const Periodic heart = beat_while_working(10ms, [&] { ++beats; });
  std::this_thread::sleep_for(200ms);
  EXPECT_LE(beats, 1);  // Starting its thread was work.
}

}  // namespace
}  // namespace ibx::sources
