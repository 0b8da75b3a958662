#include "server/sweeps/needs_sweep.h"

#include <optional>

#include "base/proto_time.h"
#include "conv/decision.h"
#include "server/storage/denials.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

class NeedsSweepTest : public testing::Test {
 protected:
  enum Plan { kNoSweep, kSweep, kSweepWithFallback };

  // Engine 8 is no winner: 7 is faster and needs no more workspace.
  NeedsSweepTest() {
    key_ = Parse<v1::Key>("cudnn {version: 91900 cuda_major: 13}");
    *key_.mutable_problem() = SampleProblem();
    state_.entry = Parse<v1::Entry>(R"(
      effort: EFFORT_QUICK rewrites_searched: true
      ranking {choice {engine {index: 7} compute_type: DATA_TYPE_F32}
               workspace_bytes: 4096}
      ranking {choice {engine {index: 8} compute_type: DATA_TYPE_F32}
               workspace_bytes: 4096}
      ranking {choice {engine {index: 9} compute_type: DATA_TYPE_F32}
               workspace_bytes: 1024})");
    *state_.entry->mutable_key() = key_;
    *state_.entry->mutable_measured_at() = ToProto(clock_.Now());
  }

  void Deny(int engine) {
    v1::Denial& denial = state_.denials.emplace_back();
    denial.set_api(v1::API_GRAPH);
    denial.set_pass(key_.problem().pass());
    denial.set_kernel(engine);
  }

  Plan PlanFor(const SweepRequest& request) {
    const std::optional<PlannedSweep> sweep =
        PlanSweep(state_, DecideFrom(key_, state_, {}, v1::OUTCOME_HIT),
                  request, throttle_);
    if (!sweep) return kNoSweep;
    EXPECT_TRUE(NeedsSweep(state_, sweep->request))
        << "the sweeper would skip it";
    return sweep->fallback ? kSweepWithFallback : kSweep;
  }

  const SweepRequest job_ = {};
  const SweepRequest tune_ = {.from_tune = true};
  const SweepRequest deep_ = {.from_tune = true, .effort = v1::EFFORT_DEEP};
  FakeClock clock_;
  RemeasureThrottle throttle_{clock_};
  v1::Key key_;
  KeyState state_;
};

TEST_F(NeedsSweepTest, AMissingEntryIsSweptAndASoundOneIsNot) {
  EXPECT_EQ(PlanFor(job_), kNoSweep);
  EXPECT_EQ(PlanFor(tune_), kNoSweep);
  state_.entry.reset();
  EXPECT_EQ(PlanFor(job_), kSweep);
  EXPECT_EQ(PlanFor(tune_), kSweep);
}

TEST_F(NeedsSweepTest, TuneSweepsForMoreEffortOrBudget) {
  EXPECT_EQ(PlanFor(deep_), kSweep);
  state_.entry->set_effort(v1::EFFORT_DEEP);
  EXPECT_EQ(PlanFor(deep_), kNoSweep);
  SweepRequest longer = deep_;
  longer.budget = absl::Seconds(1);
  EXPECT_EQ(PlanFor(longer), kSweep);
}

TEST_F(NeedsSweepTest, OnlyTuneSweepsAnEntryFromBeforeRewrites) {
  state_.entry->clear_rewrites_searched();
  EXPECT_EQ(PlanFor(job_), kNoSweep);
  EXPECT_EQ(PlanFor(tune_), kSweepWithFallback);
}

TEST_F(NeedsSweepTest, TuneAgainAlsoReplacesAnEntryDatedInTheFuture) {
  EXPECT_EQ(PlanFor({.from_tune = true,
                     .again_since = clock_.Now() - absl::Hours(1)}),
            kSweep);
}

TEST_F(NeedsSweepTest, OnlyTheDenialOfAWinnerCallsForASweep) {
  Deny(8);
  EXPECT_EQ(WhySweep(state_, job_), SweepReason::kNone);
  Deny(9);
  EXPECT_EQ(WhySweep(state_, job_), SweepReason::kDeniedWinner);
  EXPECT_EQ(PlanFor(job_), kSweepWithFallback);
  EXPECT_EQ(PlanFor(tune_), kSweepWithFallback);
}

TEST_F(NeedsSweepTest, ADenialCoversOnlyTheKeysInItsRange) {
  Deny(7);
  EXPECT_TRUE(DenialsCover(key_, state_.denials));
  state_.denials[0].set_max_cudnn(91400);
  EXPECT_FALSE(DenialsCover(key_, state_.denials));
  EXPECT_FALSE(NeedsSweep(state_, job_));
}

TEST_F(NeedsSweepTest, AProvisionalEntryIsSweptWhenTheThrottleAllows) {
  state_.entry->set_provisional(v1::PROVISIONAL_CONTENTION);
  EXPECT_EQ(PlanFor(job_), kNoSweep);
  EXPECT_EQ(PlanFor(tune_), kSweepWithFallback);
  EXPECT_EQ(PlanFor(tune_), kNoSweep);
  clock_.Advance(absl::Minutes(1));
  EXPECT_EQ(PlanFor(job_), kSweepWithFallback);
}

TEST_F(NeedsSweepTest, APinPreventsASweepUnlessTuneLacksItsEntry) {
  *state_.pin.emplace().mutable_candidate() = state_.entry->ranking(1);
  Deny(7);
  EXPECT_EQ(PlanFor(job_), kNoSweep);
  EXPECT_EQ(PlanFor(tune_), kNoSweep);
  EXPECT_EQ(PlanFor(deep_), kSweep);
  state_.entry.reset();
  EXPECT_EQ(PlanFor(job_), kNoSweep);
  EXPECT_EQ(PlanFor(tune_), kSweep);
}

}  // namespace
}  // namespace tunerd
