#include <gmock/gmock.h>

#include <thread>

#include "infiniband_exporter/app/observer.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/mad/engine.h"
#include "rig/fake_fabric.h"
#include "rig/text_of.h"

namespace ibx::sources {
namespace {

constexpr CounterId kSymbolErrors = counter_id("port_symbol_error_total");
constexpr CounterId kUnicast = counter_id("port_unicast_receive_packets_total");

constexpr CounterId kLooping = counter_id("port_looping_errors_total");
constexpr CounterId kFecCorrected = counter_id("port_fec_corrected_blocks_total");
constexpr std::uint64_t kFromExtended = 0x1d1d1d1d1d1d1d1d;

// Two switches of eight linked ports and seven; the tests tamper with the first.
class PollerTest : public testing::Test {
 protected:
  DeviceReading poll(GroupSet groups = {Group::base}) {
    test::Recorder recorder;
    EXPECT_TRUE(
        poller->poll(topology, {{{.device = 1, .groups = groups}, {.device = 2, .groups = {Group::base}}}}, recorder));
    EXPECT_EQ(recorder.devices.at(2).ports.back().get(kSymbolErrors), kFromExtended) << "the other switch suffered";
    return recorder.devices.at(1);
  }

  std::size_t sent_to_device() const {
    return std::ranges::count(fake.sent, 2, [](const auto& request) { return request.to.lid; });
  }

  Topology topology = test::switch_chain(2, 8);
  test::FakeFabric fake{topology};
  test::FakeDevice& device = fake.devices[2];
  std::unique_ptr<NativePoller> poller = fake.poller({.device = "", .device_timeout = 500ms, .retries = 9});
};

TEST_F(PollerTest, NewDevicesGiveAllCountersAndAreAskedOnceWhatTheyCan) {
  EXPECT_EQ(poll().ports[0].present, counters_of(Group::base));
  EXPECT_EQ(poll().ports[0].get(kSymbolErrors), kFromExtended);
  EXPECT_EQ(fake.count(CLASS_PORT_INFO), 2);
}

TEST_F(PollerTest, ErrorsComeFromPortCountersOnOlderDevices) {
  device.capabilities = 0x1400;
  device.capabilities2 = 0;
  const PortReading port = poll().ports[0];
  EXPECT_EQ(port.get(kTransmitData), kFromExtended);
  EXPECT_EQ(port.get(kSymbolErrors), 0x1212);
  EXPECT_EQ(port.get(kTransmitWait), 0x12121212);
  EXPECT_FALSE(port.has(kUnicast) || port.has(kQp1Dropped));
}

TEST_F(PollerTest, TrafficComesFromPortCountersWithoutTheExtendedAttribute) {
  device.capabilities = 0;
  const PortReading port = poll().ports[0];
  EXPECT_EQ(port.get(kTransmitData), 0x12121212);
  EXPECT_FALSE(port.has(kTransmitWait));
}

TEST_F(PollerTest, AnAdvertisedAttributeThatIsRefusedIsReplaced) {
  device.unsupported = {IB_GSI_PORT_COUNTERS_EXT};
  const DeviceReading reading = poll();
  EXPECT_FALSE(reading.status(Group::base).error);
  for (const PortReading& port : reading.ports) EXPECT_EQ(port.get(kTransmitData), 0x12121212);
}

TEST_F(PollerTest, ARefusedOptionalAttributeIsNotAskedForAgain) {
  device.unsupported = {IB_GSI_PORT_RCV_ERROR_DETAILS};
  const PortReading port = poll({Group::base, Group::rcv_err_details}).ports[0];
  EXPECT_TRUE(port.has(kSymbolErrors));
  EXPECT_FALSE(port.has(kLooping));
  const std::size_t asked = fake.count(IB_GSI_PORT_RCV_ERROR_DETAILS);
  EXPECT_GT(asked, 0);
  poll({Group::base, Group::rcv_err_details});
  EXPECT_EQ(fake.count(IB_GSI_PORT_RCV_ERROR_DETAILS), asked);
}

TEST_F(PollerTest, AllButSmpsGoInTheLocalPortsPartition) {
  topology.local_port.partition = {.index = 5, .service_level = 3};
  poll();
  for (const auto& [to, mad] : fake.sent) {
    const bool is_perf = mad[1] == static_cast<std::uint8_t>(mad::MadClass::perf);
    EXPECT_EQ(to.p_key_index, is_perf ? 5 : 0);
    EXPECT_EQ(to.service_level, is_perf ? 3 : 0);
  }
}

TEST_F(PollerTest, FecFollowsThePortsMode) {
  for (const std::uint16_t reed_solomon : {2, 3, 4, 13, 14}) {
    device.fec_mode = reed_solomon;
    EXPECT_EQ(poll({Group::fec}).ports[0].get(kFecCorrected), 0x1f1f1f1f) << reed_solomon;
  }
  device.fec_mode = 1;
  EXPECT_EQ(poll({Group::fec}).ports[0].get(kFecCorrected), std::uint64_t{0x1f1f1f1f} * 12);
  device.fec_mode = 0;
  EXPECT_FALSE(poll({Group::fec}).ports[0].has(kFecCorrected));
}

TEST_F(PollerTest, BusyRepliesAndLostRequestsAreRetried) {
  device.busy_replies = 3;
  device.lost_requests = 12;  // More than one request's tries.
  EXPECT_EQ(poll().ports[7].get(kSymbolErrors), kFromExtended);
}

TEST_F(PollerTest, ADeviceThatStaysBusyIsAnError) {
  device.busy_replies = 1000;
  const DeviceReading reading = poll();
  EXPECT_TRUE(reading.status(Group::base).error);
  EXPECT_EQ(reading.ports[0].present, 0);
}

TEST_F(PollerTest, ARedirectIsFollowedOnce) {
  device.redirect = {.lid = 77, .qp = 5, .q_key = 9};
  fake.devices[77] = {};
  EXPECT_EQ(poll().ports[7].get(kSymbolErrors), kFromExtended);
  EXPECT_EQ(sent_to_device(), 2);  // The first request, and the check of its GUID.
  EXPECT_EQ(std::ranges::count_if(fake.sent, [](const auto& sent) { return sent.to.qp == 5 && sent.to.q_key == 9; }),
            1 + 8 + 1 + 8);  // What it can, the wide counters, the sums, and the narrow counters, as those are not 0.
}

TEST_F(PollerTest, ARedirectLoopEnds) {
  device.redirect = {.lid = 2, .qp = 1};
  EXPECT_TRUE(poll().status(Group::base).error);
  EXPECT_LE(sent_to_device(), 5);
}

TEST_F(PollerTest, HeaderOnlyTimeoutsGiveUpOnADeviceEarly) {
  device.silent = true;
  const DeviceReading reading = poll();
  EXPECT_EQ(reading.contact, Contact::silent);
  EXPECT_TRUE(reading.status(Group::base).timeout);
  // One request of ten tries, twice; none for its ports. Then one SMP of ten tries, to tell why.
  EXPECT_EQ(sent_to_device(), 20 + 10);
  EXPECT_EQ(reading.unanswered, Unanswered::own);
}

TEST_F(PollerTest, ARequestThatNeverCompletesTimesOut) {
  device.silent = fake.timeouts_never_return = true;
  EXPECT_EQ(poll().contact, Contact::silent);
}

TEST_F(PollerTest, SilenceAtALidIsNotBlamedOnADeviceThatAnswersAnotherWay) {
  topology.devices[1].lid = 9;  // Nothing is routed there, while the directed route still ends at the switch.
  const DeviceReading reading = poll();
  EXPECT_EQ(reading.contact, Contact::silent);
  EXPECT_EQ(reading.unanswered, Unanswered::unrouted);
}

TEST_F(PollerTest, SilenceBehindASilentNeighbourIsNotBlamed) {
  device.silent = fake.devices[3].silent = true;
  test::Recorder recorder;
  ASSERT_TRUE(poller->poll(topology, {{{.device = 1, .groups = {Group::base}}, {.device = 2, .groups = {Group::base}}}},
                           recorder));
  EXPECT_EQ(recorder.devices.at(1).unanswered, Unanswered::own);
  EXPECT_EQ(recorder.devices.at(2).unanswered, Unanswered::cut_off);
}

TEST_F(PollerTest, AnotherDeviceAtTheLidGivesNoCounters) {
  device.guid = 0xbad;
  const DeviceReading reading = poll();
  EXPECT_EQ(reading.contact, Contact::wrong_device);
  EXPECT_THAT(reading.ports, testing::IsEmpty());
}

TEST_F(PollerTest, ASplitAdapterSendsDirectedSmpsOnly) {
  topology.local_port.smp_device = "smi0";
  EXPECT_EQ(poll().contact, Contact::answered);
  for (const auto& request : fake.sent) EXPECT_NE(request.mad[1], static_cast<int>(mad::MadClass::smp));

  fake.devices[9] = device;
  topology.devices[1].lid = 9;  // The route still ends at the switch, but its LID is 2.
  EXPECT_EQ(poll().contact, Contact::wrong_device);
}

TEST_F(PollerTest, ABrokenDirectedRouteIsNoSilentDevice) {
  topology.local_port.smp_device = "smi0";
  fake.devices[9] = device;
  topology.devices[1].lid = 9;  // Its counters come from there, while the route ends at LID 2.
  device.silent = true;
  EXPECT_EQ(poll().contact, Contact::wrong_device);
}

TEST_F(PollerTest, AFailedPortIsOpenedAgain) {
  test::Recorder recorder;
  fake.sending_fails = true;
  EXPECT_FALSE(poller->poll(topology, {}, recorder));
  fake.sending_fails = false;
  EXPECT_EQ(poll().contact, Contact::answered);
  EXPECT_EQ(fake.opened, 2);
}

TEST(SweeperTest, PortsWithoutAUsableLidAreNotQueried) {
  Topology topology = test::switch_chain(3, 4);
  topology.devices[2].lid = 0;
  topology.devices[3].lid = 0xffff;
  test::FakeFabric fake(topology);
  Sweeper sweeper(fake.poller(), system_clock(), [](const Changes& /*changes*/) {});
  SweepRequest request{{}, Steady::now() + 1min};
  request.start.topology = std::make_shared<const Topology>(topology);
  request.start.agenda.switches = {Group::base};
  const auto reading = sweeper.read(request);
  EXPECT_TRUE(reading->is_up());
  EXPECT_FALSE(reading->devices[2] || reading->devices[3]);
  EXPECT_EQ(fake.count(IB_GSI_PORT_COUNTERS_EXT), 4);
}

// Mostly for ThreadSanitizer.
TEST(SweeperTest, ScrapesDiscoveriesAndRenamesOverlap) {
  Topology topology = test::switch_chain(20, 8);
  test::FakeFabric fake(topology);
  const auto config = app::parse_command_line({"--collector.disable-defaults", "--collector.switch", "--collector.hca",
                                               "--ibnetdiscover.cache-ttl=1ms", "--findings.interval=1ms"});
  app::Observer observer(config.value(), {}, nullptr, {.backend = [&](const app::Config&) {
                           return Backend{[&](const Cancelled&) { return topology; }, fake.poller()};
                         }});
  observer.keep_reading();
  std::vector<std::jthread> scrapers;
  scrapers.reserve(8);
  for (int scraper = 0; scraper < 8; ++scraper) {
    scrapers.emplace_back([&, scraper] {
      const std::vector<std::string> except(scraper % 2, "hca");
      for (int round = 0; round < 5; ++round) {
        EXPECT_TRUE(observer.scrape({Steady::now() + 100us, {}, except}));
        observer.use({});
        const std::string text = test::text_of(observer.scrape({Steady::now() + 1min, {}, except}).value());
        EXPECT_THAT(text, testing::HasSubstr(fmt::format(
                              "symbol_error_total{{guid=\"0x0000000000000113\",port=\"8\"}} {}", kFromExtended)));
        EXPECT_EQ(text.find("infiniband_hca_port_symbol_error_total{") != std::string::npos, except.empty());
      }
    });
  }
}

TEST(ServiceTest, ARequestCarriesItsModifierAndPayloadInAGet) {
  const mad::Mad sent = mad::encode({mad::MadClass::smp, IB_ATTR_LINEARFORWTBL, 5, 0x01020304, {7, 8}}, 1, 0);
  EXPECT_EQ(sent[3], IB_MAD_METHOD_GET);
  EXPECT_THAT(std::vector(sent.begin() + 20, sent.begin() + 24), testing::ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(std::vector(sent.begin() + 64, sent.begin() + 67), testing::ElementsAre(7, 8, 0));
}

mad::Task<> ask_many(mad::Channel& channel, Lid lid) {
  const std::vector<mad::Request> requests(10, mad::Request::perf(IB_GSI_PORT_COUNTERS, lid, 1));
  mad::Channel::OnReply go_on = [](std::size_t /*index*/, const mad::Reply& /*reply*/) { return true; };
  co_await channel.ask_each(requests, go_on);
}

TEST(ServiceTest, AScrapeGoesBeforeBackgroundWorkThatBeganEarlier) {
  test::FakeFabric fake(test::switch_chain(2, 2));
  mad::Engine engine(std::move(*fake.transports()({})), {.max_in_flight = 1});
  const auto work_at = [](Lid lid, mad::Priority priority) {
    return mad::Work{
        {}, 1, [lid](std::size_t /*index*/, mad::Channel& channel) { return ask_many(channel, lid); }, {}, priority};
  };
  const mad::Work background = work_at(2, mad::Priority::background);
  const mad::Work scrape = work_at(3, mad::Priority::scrape);
  const auto succeeds = [](const Result<>& result) { EXPECT_TRUE(result); };
  engine.add(background, succeeds);
  for (int step = 0; step < 3; ++step) engine.step();
  engine.add(scrape, succeeds);
  while (!engine.is_idle()) engine.step();
  std::string order;
  for (const auto& sent : fake.sent) order += sent.to.lid == 2 ? 'b' : 's';
  EXPECT_EQ(order, "bbbssssssssssbbbbbbb");
}

}  // namespace
}  // namespace ibx::sources
