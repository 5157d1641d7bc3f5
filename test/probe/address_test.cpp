#include "infiniband_exporter/probe/address.h"

#include <gtest/gtest.h>

#include "infiniband_exporter/probe/exchange.h"

namespace ibx::probe {
namespace {

bool allows(std::string_view cidr, const std::string& address) {
  return Network::parse(cidr).value().contains(Address::parse(address).value());
}

TEST(ProbeAddress, NetworksEndAtTheirPrefix) {
  EXPECT_TRUE(allows("192.0.2.0/25", "192.0.2.127"));
  EXPECT_FALSE(allows("192.0.2.0/25", "192.0.2.128"));
  EXPECT_TRUE(allows(" 192.0.2.9/24", "::ffff:192.0.2.1"));
  EXPECT_TRUE(allows("192.0.2.9", "192.0.2.9"));
  EXPECT_FALSE(allows("192.0.2.9", "192.0.2.8"));
  EXPECT_TRUE(allows("2001:DB8::/33", "2001:db8:7fff::1"));
  EXPECT_FALSE(allows("2001:db8::/33", "2001:db8:8000::1"));
  EXPECT_FALSE(allows("::/0", "192.0.2.1"));
  EXPECT_FALSE(allows("0.0.0.0/0", "2001:db8::1"));
  for (const char* wrong : {"", "10", "10.1/16", "192.0.2.0/33", "192.0.2.0/", "192.0.2.0/8/8", "::/129", "host/24"})
    EXPECT_FALSE(Network::parse(wrong)) << wrong;
}

TEST(ProbeAddress, HostsAndPorts) {
  const auto text_of = [](std::string_view text) {
    return HostPort::parse(text).value().look_up().value().front().text();
  };
  EXPECT_EQ(text_of("192.0.2.1"), "192.0.2.1:9315");
  EXPECT_EQ(text_of("192.0.2.1:7"), "192.0.2.1:7");
  EXPECT_EQ(text_of("2001:db8::7"), "[2001:db8::7]:9315");
  EXPECT_EQ(text_of("[2001:db8::7]"), "[2001:db8::7]:9315");
  EXPECT_EQ(text_of("[2001:db8::7]:7"), "[2001:db8::7]:7");
  for (const char* wrong : {"a:0", "a:65536", "a:", "http://a:1", "a b", "[::1"})
    EXPECT_FALSE(HostPort::parse(wrong)) << wrong;
}

TEST(ProbeAddress, TheTargetOnTheRailOfTheSourceComesFirst) {
  std::vector addresses{*Address::parse("10.0.0.2"), *Address::parse("10.1.0.2"), *Address::parse("10.2.0.2")};
  put_nearest_first(addresses, *Address::parse("10.1.0.1"));
  EXPECT_EQ(addresses.front().host(), "10.1.0.2");
}

TEST(ProbeLoss, TheMtuIsBlamedOnlyIfNoFullPacketPassed) {
  Outcome outcome{.target = "", .mtu = 4096, .sizes = {{64}}};
  EXPECT_EQ(explain_loss(outcome, 64, false).stage, Stage::small);
  outcome.sizes = {{64, 1ms}, {1024, 1ms}, {2048}};
  EXPECT_EQ(explain_loss(outcome, 2048, false).cause, "sizes above 1024 bytes are lost, so a hop's MTU is too small");
  EXPECT_EQ(explain_loss(outcome, 2048, true).cause, "echoes came back, and then stopped at 2048 bytes");
  EXPECT_EQ(explain_loss({.target = "", .sizes = {{64, 1ms}}}, 256, false).cause,
            "echoes came back, and then stopped at 256 bytes");
  outcome.mtu = 1024;
  EXPECT_EQ(explain_loss(outcome, 2048, false).cause,
            "packets of the full MTU pass, but a message of 2048 bytes is lost");
}

}  // namespace
}  // namespace ibx::probe
