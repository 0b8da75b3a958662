#include "base/units.h"

#include "tests/support/support.h"

namespace tunerd {
namespace {

TEST(Units, SizesAreReadExactly) {
  const std::pair<const char*, uint64_t> sizes[] = {
      {"0", 0},
      {"4096", 4096},
      {"256MiB", 268'435'456},
      {" 256 m ", 268'435'456},
      {"256MB", 256'000'000},
      {"1.5GiB", 1'610'612'736},
      {"5gib", 5'368'709'120},
      {"9007199254740993B", 9'007'199'254'740'993},
      {"18446744073709551615", UINT64_MAX}};
  for (const auto& [text, bytes] : sizes) {
    EXPECT_EQ(ParseBytes(text).value_or(1), bytes) << text;
  }
}

TEST(Units, WhatIsNoSizeIsRefusedWithExamples) {
  for (const char* text :
       {"", "MiB", "-1", ".", "1.2.3", "1,5GiB", "12 parsecs", "1e3",
        "18446744073709551616", "16777216TiB"}) {
    EXPECT_THAT(ParseBytes(text),
                Fails(absl::StatusCode::kInvalidArgument, "256MiB"))
        << text;
  }
}

TEST(Units, SizesAreWrittenInTheLargestUnitThatFits) {
  EXPECT_EQ(FormatBytes(0), "0 B");
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(1536), "1.5 KiB");
  EXPECT_EQ(FormatBytes((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(FormatBytes(uint64_t{5} << 30), "5.0 GiB");
  EXPECT_EQ(FormatBytes(UINT64_MAX), "16.0 EiB");
}

TEST(Units, TimesAreWrittenWithThreeDigits) {
  EXPECT_EQ(FormatTime(absl::Microseconds(8.7)), "8.70 µs");
  EXPECT_EQ(FormatTime(absl::Microseconds(9.999)), "10.0 µs");
  EXPECT_EQ(FormatTime(absl::Microseconds(149.4)), "149 µs");
  EXPECT_EQ(FormatTime(absl::Microseconds(999.7)), "1.00 ms");
  EXPECT_EQ(FormatTime(absl::Seconds(12.5)), "12.5 s");
  EXPECT_EQ(FormatTime(absl::Seconds(90)), "1.50 min");
  EXPECT_EQ(FormatTime(absl::Hours(41 * 24)), "41.0 d");
}

TEST(Units, TimesAreReadOnlyWithAUnit) {
  EXPECT_EQ(*ParseTime("250ms"), absl::Milliseconds(250));
  EXPECT_EQ(*ParseTime("30m"), absl::Minutes(30));
  EXPECT_EQ(*ParseTime("1.5 h"), absl::Minutes(90));
  EXPECT_EQ(*ParseTime("2w"), absl::Hours(336));
  for (const char* text : {"30", "", "-1d", "d", "3 months", "99999999d"}) {
    EXPECT_THAT(ParseTime(text),
                Fails(absl::StatusCode::kInvalidArgument, "30d"))
        << text;
  }
}

}  // namespace
}  // namespace tunerd
