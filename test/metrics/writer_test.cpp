#include <gmock/gmock.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <limits>

#include "infiniband_exporter/collectors/registry.h"
#include "rig/text_of.h"

namespace ibx::metrics {
namespace {

using test::text_of;
using testing::HasSubstr;

const Family kFamily{"test_total", Type::counter, {"name", "port"}, "Help."};

TEST(WriterTest, AgreesWithPrometheusCpp) {
  prometheus::MetricFamily oracle{kFamily.name, kFamily.help, prometheus::MetricType::Counter, {}};
  Batch batch;
  double value = 0;
  for (const char* name : {"plain", "", "a \"quote\"", "back\\slash", "new\nline", "\xc3\xa9"}) {
    prometheus::ClientMetric& sample = oracle.metric.emplace_back();
    sample.label = {{"name", name}, {"port", "1"}};
    sample.counter.value = value += 1234.25;
    batch.add(kFamily, {name, "1"}, value);
  }
  EXPECT_EQ(text_of(batch), prometheus::TextSerializer().Serialize({oracle}));
}

TEST(WriterTest, IntegersAreExact) {
  constexpr auto kLargest = std::numeric_limits<std::uint64_t>::max();
  Batch batch;
  batch.add(kFamily, {"a"}, kLargest);
  batch.add(kFamily, {"b"}, Value(kLargest, 4));
  EXPECT_THAT(text_of(batch), HasSubstr("\"a\"} 18446744073709551615\ntest_total{name=\"b\"} 73786976294838206460\n"));
}

TEST(WriterTest, AFamilyWithoutSamplesIsLeftOut) {
  Batch batch;
  batch.stream(kFamily, [](TextWriter& /*writer*/) {});
  EXPECT_EQ(text_of(batch), "");
}

TEST(RegistryTest, ACollectorThatThrowsFailsAlone) {
  struct Stub : collectors::Collector {
    explicit Stub(bool should_throw) : throws(should_throw) {}
    void declare(collectors::Needs& /*needs*/) const override {}
    collectors::Health collect(const collectors::Readings& /*readings*/, Batch& batch) override {
      if (throws) throw std::runtime_error("broken");
      batch.add(kFamily, {"fine"}, 1);
      return {};
    }
    bool throws;
  };
  collectors::Settings settings;
  settings.enabled = {"bad", "good"};
  const collectors::Registry registry(
      settings, {{.name = "bad", .help = "", .make = [](const auto&) { return std::make_unique<Stub>(true); }},
                 {.name = "good", .help = "", .make = [](const auto&) { return std::make_unique<Stub>(false); }}});
  Batch batch;
  registry.collect(*registry.select(), {}, batch);
  EXPECT_THAT(text_of(batch),
              testing::AllOf(HasSubstr("errors{collector=\"bad\"} 1"), HasSubstr("errors{collector=\"good\"} 0"),
                             HasSubstr("test_total{name=\"fine\"} 1")));
}

}  // namespace
}  // namespace ibx::metrics
