#include "client/ctl/flags/denial_text.h"

#include "absl/strings/str_cat.h"
#include "tests/support/support.h"

namespace tunerd::ctl {
namespace {

TEST(DenialText, RangesReadBackAsTheyAreListed) {
  v1::Denial denial;
  for (const char* text :
       {"all", "9.19", "9.19.0", "9.8..9.14", "9.8.1..", "..9.14.0"}) {
    ASSERT_OK(ParseCudnnRange(text, denial));
    EXPECT_EQ(FormatCudnnRange(denial), text);
  }
  ASSERT_OK(ParseCudnnRange("9.8..9.14", denial));
  EXPECT_THAT(
      denial,
      EqualsProto(Parse<v1::Denial>("min_cudnn: 90800 max_cudnn: 91499")));
  for (const char* text : {"9.14..9.8", "9.8-9.14", "9..9..9", "new"}) {
    EXPECT_THAT(ParseCudnnRange(text, denial),
                Fails(absl::StatusCode::kInvalidArgument, text));
  }
}

TEST(DenialText, AnAlgorithmsNumberDependsOnThePass) {
  const auto parse = [](const char* text, const char* given) {
    auto denial = Parse<v1::Denial>(given);
    const absl::Status status = ParseKernel(text, denial);
    return status.ok()
               ? absl::StrCat(denial.kernel(), " ", FormatKernel(denial))
               : std::string(status.message());
  };
  EXPECT_EQ(parse("fft", "pass: PASS_FWD"), "4 FFT");
  EXPECT_EQ(parse("FFT", "pass: PASS_WGRAD"), "2 FFT");
  EXPECT_EQ(parse("6", "pass: PASS_FWD api: API_LEGACY"), "6 WINOGRAD");
  EXPECT_EQ(parse("6", "pass: PASS_FWD"), "6 eng6");
  EXPECT_THAT(parse("GEMM", "pass: PASS_DGRAD"), testing::HasSubstr("neither"));
  EXPECT_THAT(parse("eng6_k2=1", "pass: PASS_FWD"),
              testing::HasSubstr("all its settings"));
  EXPECT_THAT(parse("eng6", "pass: PASS_FWD api: API_LEGACY"),
              testing::HasSubstr("of the graph API"));
}

}  // namespace
}  // namespace tunerd::ctl
