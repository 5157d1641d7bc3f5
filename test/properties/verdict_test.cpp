#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "infiniband_exporter/app/observer.h"
#include "infiniband_exporter/commands/commands.h"
#include "rig/fake_fabric.h"
#include "rig/text_of.h"

namespace ibx::app {
namespace {

constexpr unsigned kSwitches = 5;

// As at a scrape's deadline, only the first jobs are done.
class HurriedPoller final : public sources::Poller {
 public:
  HurriedPoller(std::unique_ptr<Poller> poller, const std::size_t& jobs) : poller_(std::move(poller)), jobs_(jobs) {}

  Result<> poll(const Topology& topology, const sources::PollOrder& order, sources::SweepSink& sink) override {
    sources::PollOrder part = order;
    part.jobs.resize(std::min(part.jobs.size(), jobs_));
    return poller_->poll(topology, part, sink);
  }

 private:
  std::unique_ptr<Poller> poller_;
  const std::size_t& jobs_;
};

// The real pipeline on the fake transport, with one fault that never goes away.
class Trial {
 public:
  explicit Trial(unsigned seed)
      : chance_(seed), kind_(seed % 3), faulty_(fake_.devices[1 + chance_() % (kSwitches + 1)]) {
    for (auto& [lid, device] : fake_.devices) device.capabilities2 = 0;
    if (&faulty_ == &fake_.devices[1] && kind_ == 2) kind_ = 0;  // Without the local port there is no fabric.
    if (seed % 8 == 0) directory_ = fmt::format("{}/verdict-{}-{}", testing::TempDir(), ::getpid(), seed);
    if (kind_ == 0) faulty_.symbol_errors = 0xffff;
    faulty_.silent = kind_ == 2;
    restart();
  }
  Trial(const Trial&) = delete;
  ~Trial() {
    observer_.reset();
    std::filesystem::remove_all(directory_);
  }

  // Returns the scrape's text.
  std::string step() {
    static const std::vector<ScrapeRequest> filters{
        {}, {{}, {"hca", "findings"}}, {{}, {"findings"}}, {{}, {}, {"hca"}}, {{}, {"switch", "findings"}}};
    constexpr std::array<Duration, 5> kPauses{1s, 15s, 1min, 4min, 11min};
    const Duration pause = kPauses[chance_() % kPauses.size()];
    clock_.advance(pause);
    if (kind_ == 1) faulty_.symbol_errors = faulty_.symbol_errors.value_or(0) + 20 + pause / 1s;
    if (!directory_.empty() && chance_() % 6 == 0) restart();
    jobs_ = chance_() % 2 == 0 ? kSwitches + 1 : chance_() % 3;
    fake_.sending_fails = chance_() % 8 == 0;
    ScrapeRequest request = filters[chance_() % filters.size()];
    request.deadline = Steady::now() + 1min;
    return test::text_of(observer_->scrape(request).value());
  }

  std::string_view check() const {
    return std::array{"counter_saturated", "link_errors", "device_unresponsive"}[kind_];
  }
  bool takes_two_readings() const { return kind_ == 1; }

 private:
  void restart() {
    observer_.reset();
    const auto config = parse_command_line({"--collector.disable-defaults", "--collector.switch", "--collector.hca",
                                            "--collector.findings", "--state.directory=" + directory_});
    observer_.emplace(config.value(), Files{}, nullptr,
                      Seams{clock_, [&](const Config& /*config*/) {
                              return sources::Backend{[](const Cancelled&) { return test::switch_chain(kSwitches, 4); },
                                                      std::make_unique<HurriedPoller>(fake_.poller(), jobs_)};
                            }});
  }

  std::mt19937 chance_;
  test::FakeClock clock_;
  test::FakeFabric fake_{test::switch_chain(kSwitches, 4)};
  unsigned kind_;
  test::FakeDevice& faulty_;
  std::size_t jobs_ = 0;
  std::string directory_;
  std::optional<Observer> observer_;
};

TEST(PropertyTest, AStandingFaultIsNeverAbsentAndConclusive) {
  log::configure(log::Level::error, log::Format::logfmt);
  std::map<std::pair<bool, bool>, unsigned> seen;
  for (unsigned seed = 0; seed < 120; ++seed) {
    Trial trial(seed);
    bool was_found = false;
    for (int step = 0; step < 20; ++step) {
      const std::string text = trial.step();
      const bool found =
          text.find(fmt::format("infiniband_finding_info{{check=\"{}\"", trial.check())) != std::string::npos;
      const bool conclusive = text.find("\ninfiniband_findings_conclusive 1\n") != std::string::npos;
      ASSERT_TRUE(found || !was_found) << trial.check() << " vanished; seed " << seed << ", step " << step;
      ASSERT_TRUE(found || !conclusive || trial.takes_two_readings())
          << trial.check() << " is absent; seed " << seed << ", step " << step;
      was_found = found;
      ++seen[{found, conclusive}];
    }
  }
  // The property is not met by never finding, or by always doubting.
  EXPECT_GT((seen[{true, true}]), 200);
  EXPECT_GT((seen[{true, false}]), 200);
  EXPECT_GT((seen[{false, false}]), 50);
}

}  // namespace
}  // namespace ibx::app
