// The reasons that explain gives, and the words of deny.

#include "client/ctl/output/explanation.h"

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
  for (const ExplainedKernel& explained :
       Explain(entry, {}, Parse<v1::Constraints>(constraints), decision)) {
    if (explained.verdict != ExplainedKernel::kServed)
      reasons.push_back(explained.why);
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
  const std::vector<ExplainedKernel> kernels = Explain(entry, {}, {}, {});
  ASSERT_EQ(kernels.size(), 1);
  EXPECT_TRUE(kernels[0].baseline);
  EXPECT_EQ(kernels[0].why, "wrong_result: off by 3");
}

}  // namespace
}  // namespace tunerd::ctl
