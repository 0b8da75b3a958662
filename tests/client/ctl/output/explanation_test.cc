// The reasons that explain gives, and the words of deny.

#include "client/ctl/output/explanation.h"

#include "client/ctl/output/denial_text.h"
#include "tests/support/support.h"

namespace tunerd::ctl {
namespace {

using ::testing::ElementsAre;

// The first is served. Each is a Candidate in text format, without its choice.
std::vector<std::string> Reasons(const std::vector<std::string>& ranking,
                                 const std::string& constraints = "") {
  v1::Entry entry;
  *entry.mutable_key()->mutable_problem() = SampleProblem();
  for (const std::string& text : ranking) {
    v1::Choice& choice =
        *(*entry.add_ranking() = Parse<v1::Candidate>(text)).mutable_choice();
    choice.mutable_engine()->set_index(entry.ranking_size());
    choice.set_compute_type(entry.key().problem().compute_type());
  }
  v1::Decision decision;
  *decision.mutable_pick() = entry.ranking(0);
  std::vector<std::string> reasons;
  for (const Standing& standing :
       Explain(entry, {}, Parse<v1::Constraints>(constraints), decision)) {
    if (standing.verdict != Standing::kServed) reasons.push_back(standing.why);
  }
  return reasons;
}

TEST(Explanation, SaysWhyEachKernelRanksLower) {
  EXPECT_THAT(
      Reasons({"timing { time_us: 100 host_us: 20 } workspace_bytes: 8",
               "timing { time_us: 100.5 }", "timing { time_us: 250 }",
               "timing { time_us: 95 host_us: 730 }",
               "timing { time_us: 99.5 host_us: 730 }",
               "timing { time_us: 99.5 } notes { nondeterministic: true }",
               "timing { time_us: 99.5 } notes { runtime_compiled: true }",
               "timing { time_us: 99.5 } workspace_bytes: 9",
               "timing { time_us: 99.5 } workspace_bytes: 7"}),
      ElementsAre(
          "slower by 0.5%", "slower by 150%",
          "host time: 730 µs a call, against 20.0 µs",
          "host time: 730 µs a call, against 20.0 µs",
          "tie broken by determinism", "tie broken by its need for a compiler",
          "tie broken by workspace", "tie broken by an earlier sweep's order"));
}

TEST(Explanation, NamesEveryConstraintThatAKernelBreaksAndNoOther) {
  EXPECT_THAT(
      Reasons({"", "workspace_bytes: 9 notes { tf32: true }",
               "workspace_bytes: 8 notes { nondeterministic: true }"},
              "max_workspace_bytes: 8 deterministic: true no_tf32: true"),
      ElementsAre("breaks --max-workspace 8 B; breaks --no-tf32",
                  "breaks --deterministic"));
}

TEST(Explanation, ARejectedBaselineHasOneRowWithItsCause) {
  const auto entry = Parse<v1::Entry>(
      "baseline { choice { engine { index: 4 } } } failures { choice { engine "
      "{ index: 4 } } cause: CAUSE_WRONG_RESULT detail: 'off by 3' }");
  const std::vector<Standing> standings = Explain(entry, {}, {}, {});
  ASSERT_EQ(standings.size(), 1);
  EXPECT_TRUE(standings[0].baseline);
  EXPECT_EQ(standings[0].why, "wrong_result: off by 3");
}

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
