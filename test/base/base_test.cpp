#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/subprocess.h"
#include "infiniband_exporter/base/text.h"

namespace ibx {
namespace {

using testing::HasSubstr;

TEST(DurationTest, FollowsGo) {
  EXPECT_EQ(parse_duration("1m30s"), 90s);
  EXPECT_EQ(parse_duration("1.5h"), 90min);
  EXPECT_EQ(parse_duration(".5ms"), 500us);
  EXPECT_EQ(parse_duration("0"), 0s);
  for (const char* bad : {"", "5", "s", "-1s", "1d", "1 s", "1.2.3s", "1e3s", "99999999999999999999h"}) {
    EXPECT_FALSE(parse_duration(bad)) << bad;
  }
}

TEST(CalendarTest, EverySpellingOfAMoment) {
  ::setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", /*replace=*/1);
  ::tzset();
  const WallTime now = parse_moment("2026-12-25T02:30:00Z", {}).value();
  const auto in_utc = [&](const char* text, WallTime not_before = WallTime::min()) {
    return parse_moment(text, now, not_before).map(format_rfc3339).value_or("refused");
  };
  EXPECT_EQ(format_local(now), "2026-12-25 03:30:00");
  for (const char* text : {"03:00", "3:00", " 03:00:00", "30m", "30M ago", "2026-12-25 03:00", "2026/12/25  3:00",
                           "2026-12-25T03:00", "2026-12-25t02:00:00z", "2026-12-25T07:30:00+05:30",
                           "2026-12-25T03:00:00 01:00", "2026-12-24T21:00:00.000-0500"}) {
    EXPECT_EQ(in_utc(text), "2026-12-25T02:00:00.000Z") << text;
  }
  EXPECT_EQ(in_utc("04:00"), "2026-12-24T03:00:00.000Z");
  EXPECT_EQ(in_utc("04:00", now - 30min), "2026-12-25T03:00:00.000Z");
  EXPECT_EQ(in_utc("2026-07-01"), "2026-06-30T22:00:00.000Z");
  EXPECT_EQ(in_utc("2d"), "2026-12-23T02:30:00.000Z");
  EXPECT_EQ(in_utc("2026-12-25T02:00:00.007Z"), "2026-12-25T02:00:00.007Z");
  for (const char* text : {"", "5", "24:00", "01/02/2026", "2026-02-30", "2026-12-25 3", "03:00Z", "-2h"})
    EXPECT_EQ(in_utc(text), "refused") << text;
}

TEST(TextTest, InvalidUtf8IsReplaced) {
  EXPECT_EQ(valid_utf8("a\xc3\xa9\xf0\x9f\x98\x80"), "a\xc3\xa9\xf0\x9f\x98\x80");
  EXPECT_EQ(valid_utf8("\xc0\x80|\xed\xa0\x80|\xe2\x82"), "\ufffd|\ufffd|\ufffd");
}

TEST(TextTest, NothingPrintableSteersATerminal) {
  std::string text = "\x1b[2J\r\xc2\x9b";
  text += {'\xe2', '\x80', '\xae'};  // U+202E
  EXPECT_EQ(printable(text), R"(\u001b[2J\u000d\u009b\u202e)");
}

bool ends_soon(const std::string& pid) {
  for (int attempt = 0; attempt < 1000; ++attempt) {
    const auto status = read_file(fmt::format("/proc/{}/stat", trim(pid)), kMebibyte);
    if (!status || status->find(") Z ") != std::string::npos) return true;
    std::this_thread::sleep_for(10ms);
  }
  return false;
}

TEST(SubprocessTest, OutputExtendsTheLimitAndSilenceDoesNot) {
  const auto times_out = [](const std::string& script, Duration extended) {
    return run_command({.argv = {"sh", "-c", script}, .timeout = 1s, .extended_timeout = extended}).error.has_value();
  };
  const std::string talkative = "for i in 1 2 3 4 5 6 7 8; do echo; sleep .2; done";
  EXPECT_FALSE(times_out(talkative, 1min));
  EXPECT_TRUE(times_out(talkative, 0s));
  EXPECT_TRUE(times_out("echo; sleep 30", 1min));
}

TEST(SubprocessTest, AHungChildIsEndedWithItsChildren) {
  const auto output = run_command({.argv = {"sh", "-c", "trap '' TERM; sleep 60 & echo $!; wait"}, .timeout = 500ms});
  EXPECT_EQ(output.error.value_or(Error{}).cause, Error::Cause::timed_out);
  ASSERT_TRUE(parse_decimal(trim(output.out)));
  EXPECT_TRUE(ends_soon(output.out));
}

TEST(SubprocessTest, AGrandchildThatHoldsThePipeDoesNotBlock) {
  const auto output = run_command({.argv = {"sh", "-c", "sleep 60 & echo $!"}, .timeout = 30s});
  EXPECT_FALSE(output.error);
  EXPECT_TRUE(ends_soon(output.out));
}

TEST(SubprocessTest, FailuresSayWhy) {
  const auto message = [](std::vector<std::string> argv) {
    return run_command({.argv = std::move(argv)}).error.value_or(Error{}).message;
  };
  EXPECT_THAT(message({"yes"}), HasSubstr("more than the limit of 1 MiB"));
  EXPECT_THAT(message({"no-such-program"}), HasSubstr("No such file"));
  EXPECT_EQ(message({"sh", "-c", "echo first >&2; echo last >&2; exit 3"}), "sh exited with 3: last");
}

}  // namespace
}  // namespace ibx
