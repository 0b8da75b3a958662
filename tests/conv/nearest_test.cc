#include "conv/nearest.h"

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "conv/choice.h"
#include "conv/decision.h"
#include "tests/conv/decision_matchers.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;

// `rest` is more of the problem, in text format.
v1::Key SizedKey(const std::string& x, const std::string& rest = "") {
  auto key = Parse<v1::Key>(R"(
      device {name: "H200" compute_capability: 90 sm_count: 132}
      cudnn {version: 91900 cuda_major: 13})");
  *key.mutable_problem() = CanonicalProblem(
      absl::StrCat("pass: PASS_FWD dtype: DATA_TYPE_F32 x {dims: [", x,
                   "]} w {dims: [32, 16, 3, 3]} pad_before: 1 ", rest));
  return key;
}

v1::Key SizedKey(int64_t batch, int64_t height = 16, int64_t width = 16) {
  return SizedKey(absl::StrCat(batch, ", 16, ", height, ", ", width));
}

double DistanceOf(const v1::Key& a, const v1::Key& b) {
  return SizeDistance(InputSize::Of(a.problem()), InputSize::Of(b.problem()));
}

// Engines 7 and 8, and a rewrite around engine 9.
v1::Entry TunedAt(const v1::Key& key) {
  auto entry = Parse<v1::Entry>(R"(
      ranking {choice {engine {index: 7} compute_type: DATA_TYPE_F32}
               timing {time_us: 100} workspace_bytes: 1000}
      ranking {choice {engine {index: 8} compute_type: DATA_TYPE_F32}
               timing {time_us: 120}}
      rewrites {choice {rewrite {recipe {merge: 1} engine {index: 9}}
                        compute_type: DATA_TYPE_F32}
                timing {time_us: 50}})");
  *entry.mutable_key() = key;
  return entry;
}

std::vector<int64_t> KernelsOf(const v1::Entry& entry) {
  std::vector<int64_t> numbers;
  for (const auto* list : {&entry.ranking(), &entry.rewrites()}) {
    for (const v1::Candidate& candidate : *list) {
      numbers.push_back(KernelNumber(candidate.choice()));
    }
  }
  return numbers;
}

TEST(LayerKeyTest, KeepsTheTextThatCachesAndTiersHaveHashed) {
  EXPECT_EQ(LayerKey(SizedKey(8)),
            "graph fwd f32/f32 cross_correlation nchw@16 nchw@16 nchw@16 "
            "w32x16x3x3 p1,1/1,1 s1,1 d1,1 g1 91900/13 90/132 H200");
}

TEST(LayerKeyTest, IgnoresTheSizeAndNothingElse) {
  const v1::Key key = SizedKey(8);
  EXPECT_EQ(LayerKey(SizedKey(1, 5, 999)), LayerKey(key));
  for (const char* other :
       {"api: API_LEGACY", "mode: MODE_CONVOLUTION", "layout: LAYOUT_NHWC",
        "stride: 2", "dilation: 2", "pad_after: 0", "y {alignment: 4}"}) {
    EXPECT_NE(LayerKey(SizedKey("8, 16, 16, 16", other)), LayerKey(key))
        << other;
  }
  EXPECT_NE(LayerKey(SizedKey("8, 32, 16, 16")), LayerKey(key));
  v1::Key slice = key;
  slice.mutable_device()->set_sm_count(16);
  EXPECT_NE(LayerKey(slice), LayerKey(key));
  v1::Key older = key;
  older.mutable_cudnn()->set_version(91400);
  EXPECT_NE(LayerKey(older), LayerKey(key));
}

TEST(LayerKeyTest, ExistsForMixedLayoutsButNotForTensorsWithGaps) {
  const auto mixed =
      LayerKey(SizedKey("2, 16, 4, 4", "y {strides: [512, 1, 128, 32]}"));
  ASSERT_TRUE(mixed);
  EXPECT_NE(mixed, LayerKey(SizedKey(2, 4, 4)));
  EXPECT_EQ(mixed, LayerKey(SizedKey("2, 16, 4, 8",
                                     "y {strides: [1024, 1, 256, 32]}")));
  EXPECT_FALSE(
      LayerKey(SizedKey("2, 16, 4, 4", "y {strides: [600, 16, 4, 1]}")));
}

TEST(DistanceTest, IsTheLargestRatioOnAnAxisOrOverall) {
  EXPECT_EQ(DistanceOf(SizedKey(8), SizedKey(8)), 1);
  EXPECT_EQ(DistanceOf(SizedKey(8), SizedKey(12)), 1.5);
  EXPECT_EQ(DistanceOf(SizedKey(12), SizedKey(8)), 1.5);
  EXPECT_EQ(DistanceOf(SizedKey(8), SizedKey(8, 24, 24)), 2.25);
  EXPECT_EQ(DistanceOf(SizedKey(8), SizedKey(2, 32, 32)), 4);
}

TEST(DistanceTest, IsInfiniteAcrossTwoToThe31ElementsOrBytes) {
  // A sample has 2^12 elements of x and 2^13 of y, of 4 bytes each.
  for (const int64_t first_past : {1 << 16, 1 << 17, 1 << 18, 1 << 19}) {
    EXPECT_TRUE(
        std::isinf(DistanceOf(SizedKey(first_past - 1), SizedKey(first_past))))
        << first_past;
    EXPECT_LT(DistanceOf(SizedKey(first_past), SizedKey(first_past + 1)), 1.01);
  }
}

TEST(SizeIndexTest, FindsTheNearestSizeWithinTheBound) {
  SizeIndex index;
  for (const int batch : {16, 64, 100}) index.Add(TunedAt(SizedKey(batch)));
  const auto tuned_batch = [&](int batch) {
    const auto entry = index.FindNearest(SizedKey(batch));
    return entry ? entry->key().problem().x().dims(0) : 0;
  };
  EXPECT_EQ(tuned_batch(7), 0);
  EXPECT_EQ(tuned_batch(8), 16);
  EXPECT_EQ(tuned_batch(31), 16);
  EXPECT_EQ(tuned_batch(32), 64);  // A tie.
  EXPECT_EQ(tuned_batch(79), 64);
  EXPECT_EQ(tuned_batch(81), 100);
  EXPECT_EQ(tuned_batch(200), 100);
  EXPECT_EQ(tuned_batch(201), 0);
  EXPECT_FALSE(index.FindNearest(SizedKey("16, 16, 16, 16", "stride: 2")));
}

TEST(SizeIndexTest, PassesOverASizeOfAnotherShapeOrWithNoRanking) {
  SizeIndex index;
  index.Add(TunedAt(SizedKey(8, 64, 4)));
  v1::Entry empty = TunedAt(SizedKey(9));
  empty.clear_ranking();
  index.Add(empty);
  index.Add(TunedAt(SizedKey(12)));
  EXPECT_THAT(index.FindNearest(SizedKey(8)),
              testing::Optional(EqualsProto(TunedAt(SizedKey(12)))));
}

class CarryingTest : public testing::Test {
 protected:
  // What carries to batch 9 from batch 8, if batch 1000 had these failures.
  std::vector<int64_t> CarriedAfter(const std::string& failures) {
    auto far = Parse<v1::Entry>(failures);
    *far.mutable_key() = SizedKey(1000);
    SizeIndex index;
    index.Add(far);
    index.Add(tuned_);
    return KernelsOf(index.FindNearest(SizedKey(9)).value());
  }

  v1::Entry tuned_ = TunedAt(SizedKey(8));
};

TEST_F(CarryingTest, AnEngineThatFailedAtAnySizeStaysBehindWithAllItsKnobs) {
  EXPECT_THAT(CarriedAfter(R"(failures {
                  choice {engine {index: 7 knobs {type: 1 value: 2}}}
                  cause: CAUSE_WRONG_RESULT})"),
              ElementsAre(8, 9));
  EXPECT_THAT(
      CarriedAfter("failures {choice {engine {index: 9}} cause: CAUSE_CRASH}"),
      ElementsAre(7, 8));
}

TEST_F(CarryingTest, ALackOfMemoryOrOfTimeIsNoFailureOfTheEngine) {
  for (const char* cause : {"CAUSE_NO_MEMORY", "CAUSE_TIME_OUT"}) {
    EXPECT_THAT(
        CarriedAfter(absl::StrCat(
            "failures {choice {engine {index: 7}} cause: ", cause, "}")),
        ElementsAre(7, 8, 9));
  }
}

TEST_F(CarryingTest, AFailedRewriteBarsItsRecipeAndItsEngineInRewritesOnly) {
  const auto failed = [](int merge, int engine) {
    return absl::StrCat(
        "rewrite_failures {choice {rewrite {recipe {merge: ", merge,
        "} engine {index: ", engine, "}}} cause: CAUSE_OVERRUN}");
  };
  EXPECT_THAT(CarriedAfter(failed(1, 7)), ElementsAre(7, 8));
  EXPECT_THAT(CarriedAfter(failed(2, 9)), ElementsAre(7, 8));
  EXPECT_THAT(CarriedAfter(failed(2, 7)), ElementsAre(7, 8, 9));
}

TEST_F(CarryingTest, ACompiledEngineCarriesOnlyIfTheHeuristicCompilesToo) {
  tuned_.mutable_ranking(0)->mutable_notes()->set_runtime_compiled(true);
  EXPECT_THAT(CarriedAfter(""), ElementsAre(8, 9));
  tuned_.mutable_baseline()->mutable_notes()->set_runtime_compiled(true);
  EXPECT_THAT(CarriedAfter(""), ElementsAre(7, 8, 9));
}

class NearestDecisionTest : public testing::Test {
 protected:
  std::optional<v1::Decision> DecideAt(int batch) const {
    return DecideFrom(SizedKey(batch), state_, options_, v1::OUTCOME_HIT);
  }

  KeyState state_ = {.nearest = TunedAt(SizedKey(8))};
  DecideOptions options_ = {.want_nearest = true};
};

TEST_F(NearestDecisionTest, NamesTheTunedProblemAndGoesOnlyToThoseWhoAsk) {
  state_.nearest->set_provisional(v1::PROVISIONAL_CONTENTION);
  const v1::Decision decision = DecideAt(9).value();
  EXPECT_THAT(decision, Picks(v1::OUTCOME_NEAREST, 7));
  EXPECT_THAT(decision.tuned_problem(), EqualsProto(SizedKey(8).problem()));
  EXPECT_FALSE(decision.has_rewrite());
  EXPECT_FALSE(SweepMayHelp(decision));
  options_.want_rewrites = true;
  EXPECT_TRUE(DecideAt(9)->has_rewrite());
  options_.want_nearest = false;
  EXPECT_FALSE(DecideAt(9));
}

TEST_F(NearestDecisionTest, DenialsHoldAndLeaveAPlainMissIfNothingRemains) {
  state_.denials = {
      Parse<v1::Denial>("api: API_GRAPH pass: PASS_FWD kernel: 7")};
  EXPECT_THAT(DecideAt(9).value(), Picks(v1::OUTCOME_NEAREST, 8));
  state_.denials.push_back(
      Parse<v1::Denial>("api: API_GRAPH pass: PASS_FWD kernel: 8"));
  EXPECT_FALSE(DecideAt(9));
}

TEST_F(NearestDecisionTest, AWorkspaceMustFitAfterGrowingWithTheInput) {
  options_.constraints.set_max_workspace_bytes(1500);
  EXPECT_THAT(DecideAt(12).value(), Picks(v1::OUTCOME_NEAREST, 7));
  EXPECT_THAT(DecideAt(13).value(), Picks(v1::OUTCOME_NEAREST, 8));
  options_.constraints.set_max_workspace_bytes(999);
  EXPECT_THAT(DecideAt(4).value(), Picks(v1::OUTCOME_NEAREST, 8));
  options_.constraints.set_max_workspace_bytes(UINT64_MAX);
  EXPECT_THAT(DecideAt(16).value(), Picks(v1::OUTCOME_NEAREST, 7));
}

TEST_F(NearestDecisionTest, TheHeuristicGoesBeforeASlowKernelThatAloneCarries) {
  v1::Entry& entry = *state_.nearest;
  entry.mutable_ranking(0)->mutable_timing()->set_time_us(100);
  entry.mutable_ranking(1)->mutable_timing()->set_time_us(9000);
  *entry.mutable_baseline() = entry.ranking(0);
  EXPECT_FALSE(DecideAt(9)->prefer_heuristic());
  entry.mutable_ranking()->DeleteSubrange(0, 1);
  EXPECT_TRUE(DecideAt(9)->prefer_heuristic());
  state_.denials = {
      Parse<v1::Denial>("api: API_GRAPH pass: PASS_FWD kernel: 7")};
  EXPECT_FALSE(DecideAt(9)->prefer_heuristic());
}

TEST_F(NearestDecisionTest, APinOfTheWantedSizeGoesFirst) {
  *state_.pin.emplace().mutable_candidate() = state_.nearest->ranking(1);
  EXPECT_THAT(DecideAt(9).value(), Picks(v1::OUTCOME_PINNED, 8));
}

TEST_F(NearestDecisionTest, StoredPlansDoNotCarry) {
  v1::Candidate& compiled = *state_.nearest->mutable_ranking(0);
  compiled.mutable_notes()->set_runtime_compiled(true);
  options_.plan_uids.emplace();
  v1::Plan plan;
  *plan.mutable_choice() = compiled.choice();
  v1::Decision decision = DecideAt(9).value();
  AttachPlans([&] { return std::vector{plan}; }, options_, decision);
  EXPECT_THAT(decision.plans(), testing::IsEmpty());
}

}  // namespace
}  // namespace tunerd
