#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/formats/encoding.h"
#include "infiniband_exporter/formats/name_map.h"
#include "infiniband_exporter/mad/attributes.h"
#include "infiniband_exporter/mad/local_port.h"
#include "infiniband_exporter/state/departures.h"
#include "rig/fake_fabric.h"

namespace ibx {
namespace {

using formats::NameMap;
using mad::LocalCandidate;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct PortInfo {
  PortInfo(unsigned width, unsigned extended_speed, unsigned capabilities) {
    set(IB_PORT_STATE_F, 4).set(IB_PORT_PHYS_STATE_F, 5).set(IB_PORT_LINK_SPEED_ACTIVE_F, 4);
    set(IB_PORT_LINK_WIDTH_ACTIVE_F, width).set(IB_PORT_LINK_SPEED_EXT_ACTIVE_F, extended_speed);
    set(IB_PORT_CAPMASK_F, capabilities);
  }
  PortInfo& set(MAD_FIELDS name, unsigned value) {
    mad_set_field(bytes.data(), 0, name, value);
    return *this;
  }
  LinkRate rate() const { return port().rate; }
  Port port() const {
    const std::array<std::uint8_t, 64> no_vendor_info{};
    return mad::decode_port(1, bytes.data(), bytes.data(), no_vendor_info.data());
  }

  std::array<std::uint8_t, 64> bytes{};
};

TEST(PortInfoTest, Ndr) {
  const LinkRate rate = PortInfo(2, 8, 0x4000).rate();
  EXPECT_EQ(rate.bytes_per_second(), 50e9);
  EXPECT_EQ(rate.raw_bytes_per_second(), 53.125e9);
}

TEST(PortInfoTest, XdrNeedsItsCapability) {
  PortInfo info(16, 8, 0xc000);
  info.bytes[56] = 1U << 5U;
  EXPECT_EQ(to_string(info.rate()), "2x NDR");
  EXPECT_EQ(to_string(info.set(IB_PORT_CAPMASK2_F, 0x800).rate()), "2x XDR");
  EXPECT_EQ(info.rate().bytes_per_second(), 50e9);
  EXPECT_EQ(info.rate().raw_bytes_per_second(), 53.125e9);
  info.bytes[56] = 2U << 5U;
  EXPECT_EQ(info.rate().bytes_per_second(), std::nullopt);
}

TEST(PortInfoTest, XdrCanBeSupportedAndEnabled) {
  PortInfo info(2, 8, 0xc000);
  info.set(IB_PORT_CAPMASK2_F, 0x800)
      .set(IB_PORT_LINK_SPEED_EXT_SUPPORTED_F, 12)
      .set(IB_PORT_LINK_SPEED_EXT_ENABLED_F, 12);
  info.bytes[56] = 0x08;
  EXPECT_EQ(info.port().supported.best().speed, Speed::xdr);
  EXPECT_EQ(info.port().enabled.best().speed, Speed::ndr);
  info.bytes[56] = 0x09;
  EXPECT_EQ(info.port().enabled.best().speed, Speed::xdr);
  EXPECT_EQ(info.rate().speed, Speed::ndr);
}

TEST(PortInfoTest, ThirtyTurnsTheExtendedSpeedsOff) {
  PortInfo info(2, 0, 0x4000);
  info.set(IB_PORT_LINK_SPEED_SUPPORTED_F, 7)
      .set(IB_PORT_LINK_SPEED_ENABLED_F, 7)
      .set(IB_PORT_LINK_SPEED_EXT_SUPPORTED_F, 7);
  EXPECT_EQ(info.set(IB_PORT_LINK_SPEED_EXT_ENABLED_F, 30).port().enabled.best().speed, Speed::qdr);
}

TEST(LocalPortTest, TheDefaultPartitionIsFoundAtAnyIndex) {
  const auto index_in = [](std::vector<std::uint16_t> p_keys) {
    const LocalCandidate port{.device = "mlx5_0", .number = 1, .p_keys = std::move(p_keys)};
    return mad::choose_local_port({port}, "", 0, [](const LocalCandidate& /*port*/) { return Result<>(); })
        ->partition.index;
  };
  EXPECT_EQ(index_in({0x8001, 0x7fff, 0xffff}), 2);
  EXPECT_EQ(index_in({0x8001, 0x7fff}), 1);
  EXPECT_EQ(index_in({0x8001}), 0);
}

TEST(PortInfoTest, AnExtendedSpeedNeedsItsCapability) { EXPECT_EQ(to_string(PortInfo(2, 2, 0).rate()), "4x QDR"); }

TEST(PortInfoTest, ADownPortHasNoRate) {
  EXPECT_FALSE(PortInfo(2, 2, 0x4000).set(IB_PORT_STATE_F, 1).set(IB_PORT_PHYS_STATE_F, 2).rate().known());
}

Result<LocalPort> choose(const std::vector<LocalCandidate>& ports, const std::string& device = "",
                         unsigned number = 0) {
  return choose_local_port(ports, device, number, [](const LocalCandidate& port) -> Result<> {
    if (port.device.starts_with("closed")) return fail("cannot open {}", port.device);
    return {};
  });
}

TEST(LocalPortTest, TheFirstUsableInfiniBandPortIsChosen) {
  const std::vector<LocalCandidate> ports{{"roce", 1, false},
                                          {"down", 1, true, PortState::down},
                                          {"waiting", 1, true, PortState::initializing},
                                          {"closed", 1},
                                          {"virtual", 1, true, PortState::active, 7, true},
                                          {"good", 2},
                                          {"later", 1}};
  EXPECT_EQ(choose(ports), (LocalPort{"good", "good", 2, 2}));
  EXPECT_EQ(choose(ports, "waiting")->device, "waiting");
  EXPECT_EQ(choose(ports, "", 1)->device, "later");
  EXPECT_THAT(choose(ports, "closed").error().message, HasSubstr("cannot open closed"));
  EXPECT_THAT(choose(ports, "good", 1).error().message, HasSubstr("good port 1 is not among"));
  EXPECT_EQ(choose(ports, "roce").error().cause, Error::Cause::unavailable);
}

TEST(LocalPortTest, TheHalvesOfASplitAdapterArePaired) {
  const std::vector<LocalCandidate> ports{{"mlx5_0", 1, true, PortState::active, 7, true},
                                          {"smi0", 3, true, PortState::active, 7}};
  for (const char* named : {"", "mlx5_0", "smi0"}) EXPECT_EQ(choose(ports, named), (LocalPort{"mlx5_0", "smi0", 1, 3}));
}

TEST(NameMapTest, EveryWayOfSavingGivesTheSameMap) {
  const auto clean = NameMap::parse("# racks\n0x00ab \"leaf 1\"\n0x0c \"spine\"\n0xab \"second\"\n").names;
  ASSERT_THAT(clean, testing::UnorderedElementsAre(testing::Pair(0xab, "leaf 1"), testing::Pair(0xc, "spine")));
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string_view("0xab \"leaf 1\"\r\n0xc \"spine\"\r\n")) utf16 += {c, '\0'};
  for (const std::string& saved : std::vector<std::string>{"\xef\xbb\xbf"
                                                           "0X00AB\t\"leaf 1\"\r\n\r\n  0x0C\t\"spine\"",
                                                           "0xab leaf 1  # top\r000000000000000c spine\r",
                                                           "171 \" leaf 1 \" # \"top\"\n0xc \"spine\"\n", utf16}) {
    const NameMap map = NameMap::parse(decode_text(saved).value());
    EXPECT_EQ(map.names, clean) << saved;
    EXPECT_THAT(map.bad_lines, IsEmpty());
  }
}

TEST(NameMapTest, ABadLineCostsOnlyItself) {
  const NameMap map = NameMap::parse("0x1 \"a\"\nleaf 0x2\n0x3\n0x4 \"open\n0x5 \"b\"\n");
  EXPECT_THAT(map.bad_lines, ElementsAre(2, 3, 4));
  EXPECT_EQ(map.names.size(), 2);
}

TEST(NameMapTest, AnEncodingIsNeverGuessed) {
  EXPECT_EQ(decode_text({"\xfe\xff\0a\xd8\x3d\xde\0", 8}), "a\xf0\x9f\x98\x80");
  EXPECT_THAT(decode_text({"a\0b\0", 4}).error().message, HasSubstr("save it as UTF-8"));
  EXPECT_THAT(decode_text({"\xff\xfe\x3d\xd8", 4}).error().message, HasSubstr("damaged"));
}

TEST(DeparturesTest, WhatVanishesIsKeptUntilItsTime) {
  const Topology whole = test::switch_chain(2, 2);
  const Topology cut = test::switch_chain(1, 2);
  const Departures gone = state::compare_topologies(cut, whole, {}).departures;
  ASSERT_EQ(gone.devices.size(), 1);
  EXPECT_EQ(gone.find_link(0x100, 2)->peer.name, "switch1");

  const auto later = [&](Topology topology, Duration age) {
    topology.discovered_at += age;
    const Departures all = state::compare_topologies(topology, cut, gone).departures;
    const Departures kept = state::expire(all, {1h, 1h}, topology.discovered_at).value_or(state::Expiry{all, {}}).kept;
    return kept.devices.size() + kept.links.size();
  };
  EXPECT_EQ(later(cut, 59min), 3);  // The switch, and the link from both ends.
  EXPECT_EQ(later(cut, 61min), 0);
  EXPECT_EQ(later(whole, 1min), 0);
  Topology replaced = whole;
  replaced.devices[2].guid = 0x999;
  EXPECT_EQ(later(replaced, 1min), 0);
}

TEST(DeparturesTest, TheyAreBounded) {
  Departures crowd;
  for (Guid guid = 1; guid <= state::kMostRemembered + 10; ++guid)
    crowd.devices.push_back({{.guid = guid}, Time{} + guid * 1s});
  const Departures kept = state::compare_topologies({}, {}, crowd).departures;
  EXPECT_EQ(kept.devices.size(), state::kMostRemembered);
  EXPECT_EQ(kept.devices.front().identity.guid, 11);
}

struct OneField {
  std::pair<int, int> pair;
};
auto fields(OneField& value) { return std::tie(value.pair); }

TEST(EncodingTest, EveryFieldOfADeviceSurvives) {
  const Device device{{NodeType::router, 1, 2, "not \xff UTF-8", "name"}, 3, 4, 5, true, true, true, {{6, 7}},
                      test::switch_chain(2, 2).devices[1].ports};
  Topology topology;
  topology.devices = {device};
  EXPECT_EQ(formats::decode<Topology>(formats::encode(topology)).value().devices, topology.devices);
}

TEST(EncodingTest, OlderDataLacksTheLastFieldsAndDamageIsRefused) {
  const std::string older = formats::encode(std::pair(0xab, 7));
  EXPECT_EQ(formats::decode<GuidClash>(older).value().port, 7);
  EXPECT_FALSE(formats::decode<GuidClash>(older.substr(0, older.size() - 1)));
  EXPECT_FALSE(formats::decode<LocalPort>(older));
}

// Earlier releases wrote with that library.
TEST(EncodingTest, AgreesWithNlohmannJson) {
  const auto check = []<class Value>(const std::vector<Value>& values) {
    const std::vector<std::uint8_t> bytes = nlohmann::json::to_cbor({formats::kEncodingVersion, values});
    const std::string theirs(bytes.begin(), bytes.end());
    EXPECT_EQ(formats::decode<std::vector<Value>>(theirs), values);
    EXPECT_EQ(nlohmann::json::from_cbor(formats::encode(values)).at(1).template get<std::vector<Value>>(), values);
  };
  check(std::vector<std::uint64_t>{0, 23, 24, 255, 256, 65535, 65536, UINT32_MAX, 1ULL << 32U, UINT64_MAX});
  check(std::vector<std::int64_t>{-1, -24, -25, -256, -257, -65536, -65537, -(1LL << 32U) - 1, INT64_MIN, INT64_MAX});
  check(std::vector<double>{0, -3.5, 0.1, 1.5e-254, 1e300, HUGE_VAL, -HUGE_VAL});
  check(std::vector<std::string>{"", "a", std::string(300, 'b'), std::string(70000, 'c')});
}

TEST(EncodingTest, LaterFieldsAreSkippedAndHugeSizesRefused) {
  using Later = std::pair<std::pair<int, int>, std::vector<std::pair<std::string, double>>>;
  const std::vector<Later> later{{{1, 2}, {{"a", 0.5}}}, {{3, 4}, {}}};
  const auto read = formats::decode<std::vector<OneField>>(formats::encode(later)).value();
  EXPECT_EQ(read.at(1).pair, std::pair(3, 4));
  for (const char head : {'\x9b', '\x7b', '\x5b'}) {  // An array, a text and bytes, each with a size of 64 bits.
    const std::string huge = "\x82\x01" + (head + std::string(8, '\xff'));
    EXPECT_FALSE(formats::decode<std::vector<int>>(huge));
    EXPECT_FALSE(formats::decode<std::string>(huge));
  }
}

TEST(ShardTest, ShardsAreDisjointCompleteAndEven) {
  std::array<int, 4> sizes{};
  for (Guid guid = 0x0002c90300000000; guid < 0x0002c90300000000 + std::uint64_t{4000} * 128; guid += 128) {
    int owners = 0;
    for (unsigned number = 1; number <= 4; ++number) {
      const bool owns = Shard{number, 4}.owns(guid);
      owners += owns ? 1 : 0;
      sizes[number - 1] += owns ? 1 : 0;
    }
    ASSERT_EQ(owners, 1);
  }
  EXPECT_THAT(sizes, testing::Each(testing::AllOf(testing::Gt(900), testing::Lt(1100))));
  // SplitMix64's first output for seed 0 is 0xe220a8397b1dcdaf. A release that hashed otherwise would move devices.
  EXPECT_TRUE((Shard{0xdaf + 1, 4096}.owns(0x9e3779b97f4a7c15)));
}

}  // namespace
}  // namespace ibx
