#include <gmock/gmock.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <zlib.h>

#include <limits>
#include <random>

#include "infiniband_exporter/app/remote.h"
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/web/server.h"
#include "rig/fake_fabric.h"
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

// zlib checks the length and the checksum too.
std::string gunzip(const std::function<bool(const Sink&)>& write) {
  std::string bytes;
  EXPECT_TRUE(write_gzipped(write, [&](std::string_view piece) { return !bytes.append(piece).empty(); }));
  std::string text(std::size_t{1} << 22U, '\0');
  z_stream stream{};
  inflateInit2(&stream, 16 + MAX_WBITS);
  std::tie(stream.next_in, stream.avail_in) = std::pair(reinterpret_cast<Bytef*>(bytes.data()), bytes.size());
  std::tie(stream.next_out, stream.avail_out) = std::pair(reinterpret_cast<Bytef*>(text.data()), text.size());
  EXPECT_EQ(inflate(&stream, Z_FINISH), Z_STREAM_END);
  EXPECT_EQ(stream.avail_in, 0);
  text.resize(stream.total_out);
  inflateEnd(&stream);
  return text;
}

TEST(GzipTest, AnyBytesOfAnyLengthComeBack) {
  std::mt19937 chance(1);  // NOLINT(cert-msc*): the test is to be repeatable.
  for (const std::size_t size : {0, 1, 7, 300, 65535, 65536, 262144, 262145, 1000000}) {
    for (const unsigned letters : {1, 3, 256}) {
      std::string text(size, '\0');
      for (char& byte : text) byte = static_cast<char>(chance() % letters);
      const auto write = [&](const Sink& sink) {
        return sink(text) && sink.write_deflated(Deflated::of("between")) && sink(text);
      };
      EXPECT_TRUE(gunzip(write) == fmt::format("{0}between{0}", text)) << size << " of " << letters;
    }
  }
}

TEST(FamilyCacheTest, AGeneratorIsSparedOnlyAfterAWholeRunWithTheSameFingerprint) {
  FamilyCache cache;
  int runs = 0;
  const auto scrape = [&](std::uint64_t value, bool fails = false) {
    Batch batch;
    Fingerprint print;
    print.add(value);
    batch.on_failure([](const std::exception& /*exception*/) {});
    batch.add({"before", Type::gauge, {}, ""}, {}, runs);
    const auto generate = [&](TextWriter& writer) {
      ++runs;
      if (fails) throw std::runtime_error("broken");
      writer.sample({"a"}, value);
    };
    batch.stream(kFamily, generate, print);
    return gunzip([&](const Sink& sink) { return batch.write(sink, &cache); });
  };
  EXPECT_THAT(scrape(5), testing::EndsWith("# TYPE test_total counter\ntest_total{name=\"a\"} 5\n"));
  EXPECT_THAT(scrape(5), testing::AllOf(HasSubstr("\nbefore 1\n# HELP test_total"), testing::EndsWith("} 5\n")));
  EXPECT_EQ(runs, 1);
  EXPECT_THAT(scrape(6, /*fails=*/true), testing::Not(HasSubstr("test_total")));
  EXPECT_THAT(scrape(6), testing::EndsWith("} 6\n"));
  EXPECT_EQ(runs, 3);
}

TEST(FamilyCacheTest, AfterAnyChangeOfASweepTheCompressedBodyIsThePlainOne) {
  collectors::Settings settings;
  settings.enabled = {"switch", "switch.base-metrics", "switch.port-state", "hca", "hca.base-metrics"};
  const collectors::Registry registry(settings);
  FamilyCache cache;
  FabricReading reading;
  reading.topology = std::make_shared<Topology>(test::switch_chain(3, 4));
  reading.local = {PortState::active};
  reading.devices.resize(reading.topology->devices.size());
  std::mt19937 chance(1);  // NOLINT(cert-msc*): the test is to be repeatable.
  for (int step = 0; step < 600; ++step) {
    const DeviceIndex index = chance() % reading.devices.size();
    DeviceReading device = reading.devices[index] ? *reading.devices[index] : DeviceReading();
    device.ports.resize(reading.topology->devices[index].ports.size());
    for (std::size_t at = 0; at < device.ports.size(); ++at) device.ports[at].number = at + 1;
    PortReading& port = device.ports[chance() % device.ports.size()];
    const unsigned kind = chance() % 16;
    if (kind == 0) port.state = static_cast<PortState>(chance() % 4);
    if (kind == 1) port.state.reset();
    if (kind == 2) port.present &= chance();
    if (kind == 3) std::swap(device.ports.front().values, device.ports.back().values);
    if (kind == 4) {
      const auto renamed = std::make_shared<Topology>(*reading.topology);
      renamed->devices[index].name += "x";
      reading.topology = renamed;
    }
    if (kind > 5) port.set(chance() % 3, chance() % 3, /*stuck=*/false);
    reading.devices[index] = kind == 5 ? nullptr : std::make_shared<DeviceReading>(device);
    Batch batch;
    registry.collect(*registry.select(), {.fabric = std::make_shared<FabricReading>(reading)}, batch);
    ASSERT_EQ(gunzip([&](const Sink& sink) { return batch.write(sink, &cache); }), text_of(batch)) << step;
  }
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
