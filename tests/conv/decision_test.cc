#include "conv/decision.h"

#include "tests/conv/decision_matchers.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;

class DecisionTest : public testing::Test {
 protected:
  DecisionTest() {
    key_ = Parse<v1::Key>("cudnn {version: 91900 cuda_major: 13}");
    *key_.mutable_problem() = SampleProblem();
    state_.entry = Parse<v1::Entry>(R"(
      ranking {choice {engine {index: 7} compute_type: DATA_TYPE_F32}
               workspace_bytes: 4096}
      ranking {choice {engine {index: 8} compute_type: DATA_TYPE_F32}
               workspace_bytes: 2048}
      ranking {choice {engine {index: 9} compute_type: DATA_TYPE_F32}
               workspace_bytes: 1024}
      baseline {timing {time_us: 9}})");
    *state_.entry->mutable_key() = key_;
  }

  v1::Decision Decide() const {
    return DecideFrom(key_, state_, options_, v1::OUTCOME_HIT).value();
  }

  void Pin(int rank) {
    *state_.pin.emplace().mutable_candidate() = state_.entry->ranking(rank);
  }

  void Deny(int engine) {
    v1::Denial& denial = state_.denials.emplace_back();
    denial.set_api(v1::API_GRAPH);
    denial.set_pass(key_.problem().pass());
    denial.set_kernel(engine);
    denial.set_reason("it smokes");
  }

  v1::Key Relative(int version, int cuda_major, v1::Api api) const {
    v1::Key key = key_;
    key.mutable_cudnn()->set_version(version);
    key.mutable_cudnn()->set_cuda_major(cuda_major);
    key.mutable_problem()->set_api(api);
    return key;
  }

  v1::Key key_;
  KeyState state_;
  DecideOptions options_;
};

TEST_F(DecisionTest, APinGoesFirstAndIsNoAlternativeToItself) {
  Pin(1);
  options_.want_alternatives = true;
  const v1::Decision decision = Decide();
  EXPECT_THAT(decision, Picks(v1::OUTCOME_PINNED, 8));
  EXPECT_THAT(decision.alternatives(),
              ElementsAre(EqualsProto(state_.entry->ranking(0)),
                          EqualsProto(state_.entry->ranking(2))));
}

TEST_F(DecisionTest, APinThatIsDeniedOrDoesNotFitIsPassedOver) {
  Pin(1);
  options_.constraints.set_max_workspace_bytes(1024);
  EXPECT_THAT(Decide(), Picks(v1::OUTCOME_HIT, 9));
  options_.constraints.Clear();
  Deny(8);
  EXPECT_THAT(Decide(), Picks(v1::OUTCOME_HIT, 7));
}

TEST_F(DecisionTest, APinOutlastsItsEntryForTheQueriesThatItFits) {
  Pin(1);
  state_.entry.reset();
  EXPECT_THAT(Decide(), Picks(v1::OUTCOME_PINNED, 8));
  options_.constraints.set_max_workspace_bytes(0);
  EXPECT_FALSE(DecideFrom(key_, state_, options_, v1::OUTCOME_HIT));
}

TEST_F(DecisionTest, WhenNothingFitsItSaysWhatWouldOrWhatIsDenied) {
  options_.constraints.set_max_workspace_bytes(0);
  EXPECT_THAT(Decide(), Misses(v1::MISS_REASON_NO_FIT, "1.0 KiB"));
  options_.constraints.set_max_workspace_bytes(1024);
  Deny(9);
  EXPECT_THAT(Decide(), Misses(v1::MISS_REASON_NO_FIT,
                               "denied: it smokes; tunerctl tune"));
}

TEST_F(DecisionTest, AJobWaitsOnlyForWhatASweepCanChange) {
  EXPECT_TRUE(SweepMayHelp(ExplainMiss(key_, {})));
  EXPECT_FALSE(SweepMayHelp(ErrorDecision(absl::InvalidArgumentError("bad"))));
  EXPECT_FALSE(SweepMayHelp(MissDecision(v1::MISS_REASON_NO_FIT, "")));
  v1::Decision hit = Decide();
  EXPECT_FALSE(SweepMayHelp(hit));
  hit.set_due_for_sweep(true);
  EXPECT_TRUE(SweepMayHelp(hit));
  state_.entry->set_provisional(v1::PROVISIONAL_CONTENTION);
  EXPECT_TRUE(SweepMayHelp(Decide()));
  Pin(1);
  EXPECT_FALSE(SweepMayHelp(Decide()));
}

TEST_F(DecisionTest, ASweepThatItsDeadlineLeftEmptyNamesTheFlag) {
  state_.entry->clear_ranking();
  state_.entry->set_provisional(v1::PROVISIONAL_DEADLINE);
  EXPECT_THAT(Decide(), Misses(v1::MISS_REASON_NO_FIT, "--sweep-timeout"));
}

TEST_F(DecisionTest,
       TheHeuristicIsPreferredOnlyIfAProvisionalEntryLeftItUntimed) {
  v1::Entry& entry = *state_.entry;
  entry.set_provisional(v1::PROVISIONAL_MEMORY);
  EXPECT_FALSE(Decide().prefer_heuristic());
  entry.mutable_baseline()->clear_timing();
  EXPECT_TRUE(Decide().prefer_heuristic());
  entry.clear_provisional();
  EXPECT_FALSE(Decide().prefer_heuristic());
}

TEST_F(DecisionTest, AHopelessHeuristicIsNotPreferredForALackOfMemory) {
  v1::Entry& entry = *state_.entry;
  entry.mutable_baseline()->clear_timing();
  v1::Failure& failure = *entry.add_failures();
  *failure.mutable_choice() = entry.baseline().choice();
  failure.set_cause(v1::Failure::CAUSE_TIME_OUT);
  entry.set_provisional(v1::PROVISIONAL_MEMORY);
  EXPECT_FALSE(Decide().prefer_heuristic());
  entry.set_provisional(v1::PROVISIONAL_CONTENTION);
  EXPECT_TRUE(Decide().prefer_heuristic());
}

TEST_F(DecisionTest, F32ArithmeticInPlaceOfF16NeedsLeaveAndIsFlagged) {
  EXPECT_FALSE(Decide().f32_compute_substituted());
  key_.mutable_problem()->set_compute_type(v1::DATA_TYPE_F16);
  *state_.entry->mutable_key() = key_;
  EXPECT_THAT(Decide(), Misses(v1::MISS_REASON_NO_FIT, "--allow-f32-compute"));
  options_.constraints.set_allow_f32_compute(true);
  EXPECT_TRUE(Decide().f32_compute_substituted());
}

// The plain kernels take 100, 200 and 300 us, and the rewrites 50 and 150.
class RewriteDecisionTest : public DecisionTest {
 protected:
  RewriteDecisionTest() {
    for (int i = 0; i < 3; ++i) {
      state_.entry->mutable_ranking(i)->mutable_timing()->set_time_us(100 *
                                                                      (i + 1));
    }
    *state_.entry->add_rewrites() = fast_;
    *state_.entry->add_rewrites() = lean_;
    options_ = {.want_alternatives = true, .want_rewrites = true};
  }

  const v1::Candidate fast_ = Parse<v1::Candidate>(R"(
      choice {rewrite {engine {index: 5}} compute_type: DATA_TYPE_F32}
      timing {time_us: 50} workspace_bytes: 8192)");
  const v1::Candidate lean_ = Parse<v1::Candidate>(R"(
      choice {rewrite {engine {index: 6}} compute_type: DATA_TYPE_F32}
      timing {time_us: 150} workspace_bytes: 2048)");
};

TEST_F(RewriteDecisionTest, TheBestRewriteStandsBesideThePick) {
  EXPECT_THAT(Decide(), Picks(v1::OUTCOME_HIT, 7));
  EXPECT_THAT(Decide().rewrite(), EqualsProto(fast_));
  EXPECT_THAT(Decide().other_rewrites(), ElementsAre(EqualsProto(lean_)));
  options_.want_alternatives = false;
  EXPECT_EQ(Decide().other_rewrites_size(), 0);
  options_ = {.want_alternatives = true};
  EXPECT_FALSE(Decide().has_rewrite());
  EXPECT_EQ(Decide().other_rewrites_size(), 0);
}

TEST_F(RewriteDecisionTest, ARewriteMustFitAndBeatThePickOfTheSameQuery) {
  options_.constraints.set_max_workspace_bytes(4096);
  EXPECT_FALSE(Decide().has_rewrite());
  EXPECT_THAT(Decide().other_rewrites(), ElementsAre(EqualsProto(lean_)));
  options_.constraints.set_max_workspace_bytes(2048);
  EXPECT_THAT(Decide().rewrite(), EqualsProto(lean_));
}

TEST_F(RewriteDecisionTest, ARewriteIsDeniedWithItsInnerEngine) {
  Deny(5);
  EXPECT_FALSE(Decide().has_rewrite());
  EXPECT_THAT(Decide().other_rewrites(), ElementsAre(EqualsProto(lean_)));
}

TEST_F(RewriteDecisionTest, AKeyWithAPinGetsThePinsRewriteOrNone) {
  Pin(0);
  EXPECT_FALSE(Decide().has_rewrite());
  *state_.pin->mutable_rewrite() = lean_;
  EXPECT_THAT(Decide().rewrite(), EqualsProto(lean_));
  EXPECT_EQ(Decide().other_rewrites_size(), 0);
  options_.constraints.set_max_workspace_bytes(2048);
  EXPECT_THAT(Decide(), Picks(v1::OUTCOME_PINNED, 8));
  EXPECT_THAT(Decide().rewrite(), EqualsProto(lean_));
  Deny(6);
  EXPECT_THAT(Decide(), Picks(v1::OUTCOME_HIT, 8));
  EXPECT_FALSE(Decide().has_rewrite());
}

TEST_F(DecisionTest, AMissPointsToARelativeThatDiffersInOneRespect) {
  EXPECT_THAT(ExplainMiss(key_, {Relative(91400, 13, v1::API_GRAPH)}),
              Misses(v1::MISS_REASON_OTHER_CUDNN,
                     "known for cuDNN 9.14.0, not 9.19.0"));
  EXPECT_THAT(ExplainMiss(key_, {Relative(91900, 12, v1::API_GRAPH)}),
              Misses(v1::MISS_REASON_OTHER_CUDNN, "9.19.0 with CUDA 12"));
  EXPECT_THAT(ExplainMiss(key_, {Relative(91900, 13, v1::API_LEGACY)}),
              Misses(v1::MISS_REASON_OTHER_API, "known as legacy, not graph"));
  EXPECT_THAT(ExplainMiss(key_, {Relative(91400, 13, v1::API_LEGACY)}),
              Misses(v1::MISS_REASON_UNKNOWN, ""));
}

}  // namespace
}  // namespace tunerd
