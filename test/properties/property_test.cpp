#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/mad/attributes.h"
#include "rig/text_of.h"

namespace ibx {
namespace {

// The same cases on every run, unless RC_PARAMS names another seed.
const int kSeeded = ::setenv("RC_PARAMS", "seed=9315 max_success=2000", /*replace=*/0);

template <class Value>
Value any() {
  return *rc::gen::resize(100, rc::gen::arbitrary<Value>());
}

// By the C library, which shares no code with ours.
bool is_utf8(const std::string& text) {
  static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = ::uselocale(utf8);
  const bool valid = std::ranges::all_of(split(text, '\0'), [](std::string_view part) {
    return std::mbstowcs(nullptr, std::string(part).c_str(), 0) != static_cast<std::size_t>(-1);
  });
  ::uselocale(previous);
  return valid;
}

// Reads a label value by the text format's rules; none if it breaks them.
std::optional<std::string> unescape(std::string_view text) {
  std::string value;
  while (!text.empty()) {
    if (consume(text, "\\n")) {
      value += '\n';
      continue;
    }
    const bool escaped = consume(text, "\\");
    if (text.empty() || text[0] == '\n' || escaped != (text[0] == '"' || text[0] == '\\')) return std::nullopt;
    value += text[0];
    text.remove_prefix(1);
  }
  return value;
}

TEST(PropertyTest, AnyBytesInANameGiveValidOutput) {
  ASSERT_EQ(kSeeded, 0);
  EXPECT_TRUE(rc::check([] {
    const auto piece =
        rc::gen::oneOf(rc::gen::element<std::string>("\\", "\"", "\n", "n", "\xc3\xa9", "\xf0\x9f\x98\x80"),
                       rc::gen::container<std::string>(1, rc::gen::resize(100, rc::gen::arbitrary<char>())));
    const std::string name = join(*rc::gen::container<std::vector<std::string>>(piece), "");
    metrics::Batch batch;
    batch.add({"m", metrics::Type::gauge, {"name"}, "Help."}, {name}, 1);
    const std::string text = test::text_of(batch);
    std::string_view sample = text;
    RC_ASSERT(is_utf8(text));
    RC_ASSERT(consume(sample, "# HELP m Help.\n# TYPE m gauge\nm{name=\""));
    RC_ASSERT(sample.ends_with("\"} 1\n"));
    const auto read_back = unescape(sample.substr(0, sample.size() - 5));
    RC_ASSERT(read_back.has_value());
    if (is_utf8(name)) RC_ASSERT(read_back.value_or("") == name);
  }));
}

TEST(PropertyTest, CountersAreReadFromTheirPlacesOnTheWire) {
  // Bit offsets in PortCounters, in the order of kCounters; 0 where it has none. PortCountersExtended has its eight
  // traffic counters from byte 8, and the rest after them.
  static constexpr std::array<unsigned, 22> kOffsets{192, 224, 256, 288, 0,   0,   0,   0,   32,  48,  56,
                                                     64,  80,  96,  112, 128, 136, 152, 156, 176, 320, 160};
  EXPECT_TRUE(rc::check([] {
    const auto byte =
        rc::gen::oneOf(rc::gen::resize(100, rc::gen::arbitrary<std::uint8_t>()), rc::gen::just<std::uint8_t>(0xff));
    const auto data = *rc::gen::container<std::vector<std::uint8_t>>(192, byte);
    const auto bits_at = [&](std::size_t offset, unsigned count) {
      std::uint64_t value = 0;
      for (std::size_t bit = offset; bit < offset + count; ++bit)
        value = value << 1U | (data[bit / 8] >> (7 - bit % 8) & 1U);
      return value;
    };
    const auto capabilities = mad::Capabilities::from_masks(any<std::uint16_t>(), any<std::uint8_t>());
    RC_ASSERT((capabilities.wide & capabilities.narrow) == 0U);
    PortReading port;
    decode_counters(data.data(), capabilities.wide, mad::Layout::wide, port);
    decode_counters(data.data(), capabilities.narrow, mad::Layout::narrow, port);
    CounterSet garbage = 0;  // No count of errors or of waiting gets to 2^63.
    for (CounterId id = 0; id < kOffsets.size(); ++id)
      garbage |= bits_at(64 + 64 * id, 1) == 1 ? bit(id) & ~kTrafficCounters : 0;
    RC_ASSERT(port.present == ((capabilities.wide & ~garbage) | capabilities.narrow));
    for (CounterId id = 0; id < kOffsets.size(); ++id) {
      if (!port.has(id)) continue;
      const bool wide = (capabilities.wide & bit(id)) != 0;
      const unsigned width = wide ? 64 : kCounters[id].bits;
      RC_ASSERT(port.values[id] == bits_at(wide ? 64 + 64 * id : kOffsets[id], width));
      RC_ASSERT(((port.saturated & bit(id)) != 0) == (!wide && port.values[id] + 1 == std::uint64_t{1} << width));
    }
  }));
}

TEST(PropertyTest, ADurationIsTheSumOfItsParts) {
  EXPECT_TRUE(rc::check([] {
    const auto hours = any<std::uint8_t>();
    const auto minutes = any<std::uint16_t>();
    const auto seconds = any<std::uint16_t>();
    const auto fraction = any<std::uint16_t>() % 1000;
    const auto nanoseconds = any<std::uint32_t>();
    const std::string text = fmt::format("{}h{}m{}.{:03}s{}ns", hours, minutes, seconds, fraction, nanoseconds);
    RC_ASSERT(parse_duration(text).value_or(-1s).count() ==
              (hours * 1h + minutes * 1min + seconds * 1s + fraction * 1ms + nanoseconds * 1ns).count());
    RC_ASSERT(!parse_duration(text + *rc::gen::element<std::string>("5", " ", "x", "s", ".")).has_value());
  }));
}

}  // namespace
}  // namespace ibx
