#include "infiniband_exporter/formats/places.h"

#include <gmock/gmock.h>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::formats {
namespace {

const std::vector<KnownDevice> kKnown{
    {{NodeType::sw, 0x0002c90300100003, 0x0002c90300100003, "factory name", "leaf0003"}, 7},
    {{NodeType::sw, 0x0002c90300100004, 0x0002c90300100004, "", "MF0;sw02:MSB7700/U1"}, 8},
    {{NodeType::hca, 0x0002c90300800079, 0x0002c90300800078, "", "node00030 mlx5_0"}, 40, 2},
    {{NodeType::hca, 0x0002c9030080007d, 0x0002c9030080007c, "", "node00030 mlx5_1"}, 44},
    {{NodeType::hca, 0x0002c90300800081, 0x0002c90300800080, "", "gpu7.example.org HCA-1"}, 45},
    {{NodeType::sw, 0x0002c90300100005, 0x0002c90300100005, "", "rack [1], top"}, 9},
};

// The positions in kKnown of the devices whose port 7 is meant; or the refusal.
std::string meant_by(std::string_view text) {
  const auto places = Places::parse(text, NameIndex(kKnown));
  if (!places) return places.error().message;
  std::string positions;
  for (std::size_t index = 0; index < kKnown.size(); ++index) {
    if (places->touches(place_of(kKnown[index].identity, 7))) positions += std::to_string(index);
  }
  return positions;
}

TEST(PlacesTest, EverySpelling) {
  const std::map<std::string, std::vector<std::string>> spellings{
      {"2",
       {"0x0002c90300800079", "2C90300800078", "H-0002c90300800078", "0002:c903:0080:0079", "fe80::2:c903:80:79",
        "fe80:0000:0000:0000:0002:c903:0080:0079", "lid:43", "LID 0x28", "node00030 mlx5_0", " NODE00030:mlx5_0 ",
        "node00030  mlx5_0", "node00030.example.org:mlx5_0"}},
      {"0",
       {"leaf0003", "Leaf0003/7", "leaf0003 port 7", "S-0002c90300100003/7", "lid:7/7", "factory name",
        "leaf0003/[5-8]"}},
      {"", {"leaf0003/8"}},
      {"1", {"sw02", "MF0;sw02:MSB7700/U1", "MF0;sw02:MSB7700/U1/7"}},
      {"23", {"node00030", "node00030.example.org", "node[00030]"}},
      {"4", {"gpu7", "gpu7.example.org", "gpu7:hca-1"}},
      {"234", {"node[00030-00030],gpu7", "node00030, gpu7,"}},
      {"5", {"rack [1], top"}}};
  for (const auto& [expected, texts] : spellings) {
    for (const std::string& text : texts) EXPECT_EQ(meant_by(text), expected) << text;
  }
}

TEST(PlacesTest, WhatMatchesNothingIsNamedWithTheNearest) {
  EXPECT_THAT(meant_by("leaf003"), testing::StartsWith("no device matches leaf003; the nearest names are leaf0003, "));
  EXPECT_THAT(meant_by("node[00030-00031]"),
              testing::StartsWith("no device matches node00031; the nearest names are node00030"));
  for (const char* text : {"gpu7.example.com", "lid:46", "7", "0x0", "node30", "leaf0003/256"}) {
    EXPECT_THAT(meant_by(text), testing::StartsWith("no device matches")) << text;
  }
}

TEST(PlacesTest, EitherEndNamesALink) {
  const Place link = place_of(kKnown[0].identity, 5, &kKnown[1].identity, 9);
  EXPECT_TRUE(Places::parse("sw02/9", NameIndex(kKnown))->touches(link));
  EXPECT_FALSE(Places::parse("sw02/5", NameIndex(kKnown))->touches(link));
}

TEST(HostlistTest, RangesMultiplyAndKeepTheirPadding) {
  const auto expanded = [](std::string_view text) {
    const auto names = expand_hostlist(text);
    return names ? join(*names, " ") : names.error().message;
  };
  EXPECT_EQ(expanded("a[1-2]b[08-10],c"), "a1b08 a1b09 a1b10 a2b08 a2b09 a2b10 c");
  EXPECT_EQ(expanded("n[9-11,007]"), "n9 n10 n11 n007");
  for (const char* text :
       {"n[1-99999999999]", "a[1-999]b[1-999]", "a[1-60000],b[1-60000]", "n[0-18446744073709551615]"}) {
    EXPECT_EQ(expanded(text), "the list stands for more than 65536 names") << text;
  }
  for (const char* text : {"n[1-2", "n1]", "n[3-1]", "n[a-b]", "n[]", "n[[1]]"})
    EXPECT_FALSE(expand_hostlist(text)) << text;
}

}  // namespace
}  // namespace ibx::formats
