#include "infiniband_exporter/formats/log_text.h"

#include <gtest/gtest.h>

#include <random>

#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
namespace {

TEST(LogText, AgreesWithTheStandardLibraryAtEveryLengthAndPlace) {
  std::seed_seq seed{1};
  std::mt19937 chance(seed);
  const auto text_of_length = [&](std::size_t length, std::string_view letters) {
    std::string text;
    while (text.size() < length) text += letters[chance() % letters.size()];
    return text;
  };
  for (unsigned round = 0; round < 20000; ++round) {
    const std::string line = text_of_length(chance() % 80, round % 2 == 0 ? "aAZ@[ " : "aaAAZZ@@[[``{{ab \t\xc2");
    const std::string words = text_of_length(chance() % 4, "aAZ ");
    const std::size_t from = chance() % 40;
    ASSERT_EQ(find_words(line, words, from), line.find(words, from)) << line << words << from;
    ASSERT_EQ(is_plain(line), line.find_first_of("\t\xc2") == std::string::npos && line.find("  ") == std::string::npos)
        << line;
    std::string lower = "from before";
    assign_lower_case(lower, line);
    ASSERT_EQ(lower, to_lower(line));
  }
}

}  // namespace
}  // namespace ibx::formats
