#include <gmock/gmock.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <limits>

#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/commands/remote.h"
#include "infiniband_exporter/metrics/relay.h"
#include "infiniband_exporter/web/server.h"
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

TEST(WriterTest, StreamedSamplesAreWrittenLikeGatheredOnes) {
  for (const char* name : {"plain", "", "a \"quote\"", "new\nline", "\xc3\xa9", "not \xff UTF-8"}) {
    Batch gathered;
    gathered.add(kFamily, {name, "1"}, 7);
    Batch streamed;
    streamed.stream(kFamily, [&](TextWriter& writer) { writer.sample({name, "1"}, 7); });
    EXPECT_EQ(text_of(streamed), text_of(gathered));
  }
}

// Numbered lines, in pieces of about 100 kB.
Body numbered_pieces(int count, int& offered) {
  return [count, &offered](const Sink& sink) {
    for (offered = 0; offered < count; ++offered) {
      if (!sink(fmt::format("{:.<100000}\n", offered))) return false;
    }
    return true;
  };
}

TEST(RelayTest, BodiesOfEverySizeArriveWholeAndInOrder) {
  for (const int count : {0, 1, 3, 4, 6, 100}) {
    int offered = 0;
    std::array<std::string, 2> texts;
    const auto into = [](std::string& text) { return [&text](std::string_view bytes) { return text += bytes, true; }; };
    EXPECT_TRUE(numbered_pieces(count, offered)(into(texts[0])));
    EXPECT_TRUE(relay(numbered_pieces(count, offered), into(texts[1])));
    EXPECT_TRUE(texts[0] == texts[1]) << count;
  }
}

TEST(RelayTest, ARefusalOrAnExceptionOnEitherSideEndsBoth) {
  int offered = 0;
  EXPECT_FALSE(relay(numbered_pieces(1000, offered), [](std::string_view /*bytes*/) { return false; }));
  EXPECT_LT(offered, 30);
  const Sink throws = [](std::string_view /*bytes*/) -> bool { throw std::runtime_error("broken"); };
  EXPECT_THROW(relay(numbered_pieces(1000, offered), throws), std::runtime_error);
  const Body breaks_off = [&](const Sink& sink) { return numbered_pieces(50, offered)(sink) && throws(""); };
  EXPECT_THROW(relay(breaks_off, [](std::string_view /*bytes*/) { return true; }), std::runtime_error);
}

TEST(ServerTest, AHandlerOrABodyThatThrowsGives500) {
  const auto server = web::Server::start({"127.0.0.1:0"}, [](const web::Request& request) -> web::Response {
    if (request.path == "/handler") throw std::runtime_error("broken");
    if (request.path == "/body")
      return {.stream = [](const Sink& /*sink*/) -> bool { throw std::runtime_error("broken"); }};
    return web::Response::plain(200, "fine");
  });
  const app::Remote remote{fmt::format("127.0.0.1:{}", server.value()->ports().front())};
  for (const char* route : {"/handler", "/body"})
    EXPECT_THAT(app::fetch(remote, route).error().message, HasSubstr("answered 500"));
  EXPECT_EQ(app::fetch(remote, "/other"), "fine\n");
}

TEST(RegistryTest, AMasterThatTheTopologyLacksIsServedWithoutAName) {
  const auto reading = std::make_shared<FabricReading>();
  reading->topology = std::make_shared<Topology>();
  reading->local = {PortState::active, 1, 9};
  reading->subnet_managers = {.found = {{0xab, SmState::master, 3}}, .silent = {}, .complete = true};
  collectors::Settings settings;
  settings.enabled = {"sm"};
  const collectors::Registry registry(settings);
  Batch batch;
  registry.collect(*registry.select(), {.fabric = reading}, batch);
  EXPECT_THAT(text_of(batch),
              HasSubstr(R"(infiniband_sm_info{guid="0x00000000000000ab",lid="9",name="",priority="3")"));
}

TEST(RegistryTest, ACollectorThatThrowsFailsAlone) {
  struct Stub : collectors::Collector {
    explicit Stub(std::string_view when) : throws(when) {}
    void declare(state::Parts& /*needs*/) const override {}
    collectors::Health collect(const collectors::Scrape& /*scrape*/, Batch& batch) override {
      if (throws == "now") throw std::runtime_error("broken");
      if (throws == "later") {
        batch.stream({"streamed", Type::gauge, {}, ""},
                     [](TextWriter& /*writer*/) { throw std::runtime_error("broken"); });
        return {};
      }
      batch.add(kFamily, {"fine"}, 1);
      return {};
    }
    std::string_view throws;
  };
  collectors::Settings settings;
  settings.enabled = {"bad", "late", "good"};
  const collectors::Registry registry(
      settings, {{.name = "bad", .help = "", .make = [](const auto&) { return std::make_unique<Stub>("now"); }},
                 {.name = "late", .help = "", .make = [](const auto&) { return std::make_unique<Stub>("later"); }},
                 {.name = "good", .help = "", .make = [](const auto&) { return std::make_unique<Stub>("never"); }}});
  Batch batch;
  registry.collect(*registry.select(), {}, batch);
  EXPECT_THAT(text_of(batch),
              testing::AllOf(HasSubstr("errors{collector=\"bad\"} 1"), HasSubstr("errors{collector=\"late\"} 1"),
                             HasSubstr("timeouts{collector=\"bad\"} 0"), HasSubstr("errors{collector=\"good\"} 0"),
                             HasSubstr("test_total{name=\"fine\"} 1")));
}

}  // namespace
}  // namespace ibx::metrics
