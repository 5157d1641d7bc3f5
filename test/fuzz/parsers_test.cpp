// A short, seeded run of the fuzz targets. scripts/sanitize repeats it under ASan.
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "fuzz/targets.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/log.h"

namespace ibx::fuzz {
namespace {

std::string damaged(std::string text, std::mt19937& chance) {
  constexpr std::string_view kMarks = "\"'[](),:-#\n\r\t 0";
  for (unsigned edits = chance() % 4; edits > 0 && !text.empty(); --edits) {
    const std::size_t at = chance() % text.size();
    const unsigned kind = chance() % 5;
    if (kind == 0) text.resize(at);
    if (kind == 1) text.erase(at, chance() % 12);
    if (kind == 2) text[at] = static_cast<char>(chance());
    if (kind == 3) text[at] = kMarks[chance() % kMarks.size()];
    if (kind == 4) text.insert(at, text.substr(chance() % text.size(), chance() % 80));
  }
  return text;
}

TEST(ParsersTest, DamagedSeedsBreakNoParser) {
  log::configure(log::Level::error, log::Format::logfmt);
  std::set<std::string> tried;
  for (const auto& seed : std::filesystem::recursive_directory_iterator(TEST_DIRECTORY "/fuzz/seeds")) {
    if (!seed.is_regular_file()) continue;
    const std::string name = *tried.insert(seed.path().parent_path().filename()).first;
    const std::string text = read_file(seed.path(), kMebibyte).value();
    std::mt19937 chance(9315);
    for (int round = 0; round < 400; ++round)
      EXPECT_NO_THROW(targets().at(name)(damaged(text, chance))) << seed << round;
  }
  EXPECT_THAT(tried,
              testing::IsSupersetOf({"topology", "tool_output", "web_config", "name_map", "small_texts", "dump"}));
}

}  // namespace
}  // namespace ibx::fuzz
