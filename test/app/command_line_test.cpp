#include <gmock/gmock.h>

#include "infiniband_exporter/commands/commands.h"

namespace ibx::app {
namespace {

Config parse(const std::vector<std::string>& arguments) { return parse_command_line(arguments).value(); }

TEST(CommandLineTest, ValuesComeInEveryForm) {
  const Config config =
      parse({"--ibnetdiscover.node-name-map=", "--perfquery.timeout", "1m30s", "--perfquery.max-concurrent=010",
             "--web.listen-address=:1", "--web.listen-address", "[::1]:2", "--log.level=warn", "--log.level=debug"});
  EXPECT_EQ(config.name_map_path, "");
  EXPECT_EQ(config.backend.device_timeout, 90s);
  EXPECT_EQ(config.backend.max_devices, 10);
  EXPECT_THAT(config.listen_addresses, testing::ElementsAre(":1", "[::1]:2"));
  EXPECT_EQ(config.log_level, log::Level::debug);
}

TEST(CommandLineTest, TheLastFormOfASwitchWins) {
  EXPECT_FALSE(parse({"--collector.hca", "--no-collector.hca"}).collectors.has("hca"));
  EXPECT_TRUE(parse({"--no-collector.hca", "--collector.hca"}).collectors.has("hca"));
  EXPECT_FALSE(parse({"--collector.switch=false"}).collectors.has("switch"));
  EXPECT_EQ(parse({"--no-exporter.runonce"}).mode, Mode::daemon);
}

TEST(CommandLineTest, DisablingDefaultsLeavesWhatIsNamed) {
  EXPECT_THAT(parse({"--collector.disable-defaults", "--collector.hca"}).collectors.enabled,
              testing::ElementsAre("hca", "hca.base-metrics"));
}

}  // namespace
}  // namespace ibx::app
