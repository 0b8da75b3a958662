// Decide, Tune and the listings, against real daemons.

#include "tests/server/calls.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

class DecideTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(daemon_.Start()); }

  absl::StatusOr<v1::DecideResponse> Decide(const v1::DecideRequest& request) {
    return daemon_.connection().Decide(request, kPatience);
  }

  absl::Status Tune(const v1::TuneRequest& request) {
    return daemon_.connection().Tune(request, kPatience, [](const auto&) {});
  }

  DaemonProcess daemon_;
};

TEST_F(DecideTest, AMissThatWaitsIsSweptAndThenHits) {
  EXPECT_THAT(Ask(daemon_, 1), Misses(v1::MISS_REASON_UNKNOWN, "not swept"));
  const v1::Decision swept = Ask(daemon_, 1, kWait);
  EXPECT_THAT(swept, IsSwept());
  EXPECT_NEAR(swept.baseline().timing().time_us(), 200, 10);
  EXPECT_THAT(Ask(daemon_, 1, kWait), IsHit());

  const v1::Counters counters = daemon_.status().counters();
  EXPECT_EQ(counters.misses(), 1);
  EXPECT_EQ(counters.sweeps(), 1);
  EXPECT_EQ(counters.hits(), 1);
}

TEST_F(DecideTest, AfterAKillItHitsWithNoWorkerAndAFiveGibWorkspace) {
  ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  daemon_.Stop(SIGKILL);
  ASSERT_OK(daemon_.Restart());

  ASSERT_OK_AND_ASSIGN(const auto response, Decide(DecideOn({1})));
  EXPECT_THAT(response.decisions(), ElementsAre(IsHit()));
  EXPECT_EQ(response.decisions(0).pick().workspace_bytes(), uint64_t{5} << 30);
  EXPECT_EQ(response.device().name(), kScriptedGpuName);
  EXPECT_EQ(response.cudnn().version(), 91900);
  EXPECT_EQ(daemon_.status().counters().worker_starts(), 0);
}

TEST_F(DecideTest, OneSweepAnswersUnderEveryConstraint) {
  EXPECT_THAT(Ask(daemon_, 1,
                  "on_miss: ON_MISS_WAIT constraints {deterministic: true}"),
              Picks(v1::OUTCOME_SWEPT, 1));
  EXPECT_THAT(Ask(daemon_, 1, "constraints {max_workspace_bytes: 0}"),
              Picks(v1::OUTCOME_HIT, 0));
  EXPECT_EQ(Ask(daemon_, 1, "want_alternatives: true").alternatives_size(), 2);
}

TEST_F(DecideTest, ABadProblemFailsAloneAndNeverReachesTheWorker) {
  v1::DecideRequest request = DecideOn({1, 2, 3, 4}, kWait);
  request.mutable_problems(1)->mutable_x()->set_dims(0, -2);
  request.mutable_problems(2)->set_dtype(static_cast<v1::DataType>(99));
  ASSERT_OK_AND_ASSIGN(const auto response, Decide(request));
  EXPECT_THAT(
      response.decisions(),
      ElementsAre(IsSwept(), Errs(absl::StatusCode::kInvalidArgument, "x.dims"),
                  Errs(absl::StatusCode::kInvalidArgument, "dtype"),
                  IsSwept()));
  EXPECT_THAT(daemon_.Opened(), ElementsAre(1, 4));
}

TEST_F(DecideTest, ABadFieldOfTheRequestFailsTheCallByName) {
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_THAT(Decide(DecideOn({1}, "on_miss: 9")), Fails(kInvalid, "on_miss"));
  EXPECT_THAT(Decide(DecideOn({1}, "max_wait {seconds: -1}")),
              Fails(kInvalid, "max_wait"));
  EXPECT_THAT(Decide(DecideOn({1}, "caller {cudnn {version {version: -1}}}")),
              Fails(kInvalid, "caller.cudnn.version"));
  EXPECT_THAT(Tune(TuneOn({1}, "effort: 7")), Fails(kInvalid, "effort"));
  EXPECT_THAT(Tune(TuneOn({1}, "budget {nanos: -1}")),
              Fails(kInvalid, "budget"));
  EXPECT_THAT(Tune(TuneOn({1}, "budget {seconds: 9223372036854775807}")),
              Fails(kInvalid, "budget"));
  EXPECT_THAT(daemon_.Opened(), IsEmpty());
}

TEST_F(DecideTest, AnEmptyBatchIsNoError) {
  EXPECT_OK(Decide(DecideOn({}, kWait)));
  EXPECT_OK(Tune(TuneOn({})));
}

TEST_F(DecideTest, AMissPointsToTheOtherApi) {
  ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  v1::DecideRequest request;
  *request.add_problems() = SampleProblem(1, v1::API_LEGACY);
  ASSERT_OK_AND_ASSIGN(const auto response, Decide(request));
  EXPECT_THAT(response.decisions(0),
              Misses(v1::MISS_REASON_OTHER_API, "known as graph, not legacy"));
}

TEST_F(DecideTest, PlansGoOnlyToGraphsWithTheirIds) {
  daemon_.Set(Cue::kCompiled);
  const auto plans = [&](const std::string& rest) {
    return Ask(daemon_, 1, "on_miss: ON_MISS_WAIT " + rest).plans_size();
  };
  const std::string its_ids = " plan_uids {x: 120 w: 119 y: 121}";
  EXPECT_EQ(plans("want_alternatives: true" + its_ids), 1);
  EXPECT_EQ(plans("constraints {max_workspace_bytes: 0}" + its_ids), 1);
  EXPECT_EQ(plans(its_ids), 0) << "the pick is not the compiled kernel";
  EXPECT_EQ(plans("want_alternatives: true plan_uids {x: 1 w: 2 y: 3}"), 0);
  EXPECT_EQ(plans("want_alternatives: true"), 0);
}

TEST_F(DecideTest, HitsAreAnsweredWhileASweepRuns) {
  ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  daemon_.Set(Cue::kHold);
  auto waiting = AskLater(daemon_, 2);
  ASSERT_TRUE(daemon_.AwaitOpened(2));
  EXPECT_THAT(Ask(daemon_, 1), IsHit());
  daemon_.Set(Cue::kHold, false);
  EXPECT_THAT(waiting.get(), IsSwept());
}

TEST_F(DecideTest, AWaitThatExpiresIsAMissAndItsSweepsStillHappen) {
  daemon_.Set(Cue::kHold);
  ASSERT_OK_AND_ASSIGN(
      const auto response,
      Decide(DecideOn({1, 2}, "on_miss: 2 max_wait {nanos: 50000000}")));
  EXPECT_THAT(response.decisions(),
              testing::Each(Misses(v1::MISS_REASON_WAIT_EXPIRED, "wait")));
  daemon_.Set(Cue::kHold, false);
  ASSERT_TRUE(AwaitQueueDepth(daemon_, 0));
  EXPECT_THAT(Ask(daemon_, 1), IsHit());
  EXPECT_THAT(Ask(daemon_, 2), IsHit());
}

TEST_F(DecideTest, ItAnswersBeforeTheCallsDeadline) {
  daemon_.Set(Cue::kHold);
  ASSERT_OK_AND_ASSIGN(
      const auto response,
      daemon_.connection().Decide(DecideOn({1}, kWait), absl::Seconds(2)));
  EXPECT_THAT(response.decisions(0), Misses(v1::MISS_REASON_WAIT_EXPIRED, ""));
}

TEST_F(DecideTest, ABackgroundMissIsAnsweredAtOnceAndSweptLater) {
  EXPECT_THAT(Ask(daemon_, 1, "on_miss: ON_MISS_BACKGROUND"),
              Misses(v1::MISS_REASON_UNKNOWN, "queued"));
  ASSERT_TRUE(AwaitQueueDepth(daemon_, 0));
  EXPECT_THAT(Ask(daemon_, 1), IsHit());
}

TEST_F(DecideTest, TuneGivesEachProblemOneDecisionAndAnnouncesSweeps) {
  ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  v1::TuneRequest request = TuneOn({1, 2, 3});
  request.mutable_problems(2)->clear_pass();
  std::vector<std::pair<int, v1::Outcome>> steps;
  ASSERT_OK(daemon_.connection().Tune(
      request, kPatience, [&](const v1::TuneResponse& step) {
        steps.emplace_back(step.index(), step.decision().outcome());
        EXPECT_EQ(step.device().name(), kScriptedGpuName);
      }));
  EXPECT_THAT(steps,
              ElementsAre(Pair(0, v1::OUTCOME_HIT), Pair(2, v1::OUTCOME_ERROR),
                          Pair(1, v1::OUTCOME_UNSPECIFIED),
                          Pair(1, v1::OUTCOME_SWEPT)));
}

TEST_F(DecideTest, TuneSweepsOnlyForMoreEffortOrWhenToldTo) {
  const std::string deep = "effort: EFFORT_DEEP budget {seconds: 1}";
  EXPECT_THAT(TuneOne(daemon_, 1), IsSwept());
  EXPECT_THAT(TuneOne(daemon_, 1), IsHit());
  EXPECT_THAT(TuneOne(daemon_, 1, deep), IsSwept());
  EXPECT_THAT(TuneOne(daemon_, 1, deep), IsHit());
  EXPECT_THAT(TuneOne(daemon_, 1), IsHit());
  EXPECT_THAT(TuneOne(daemon_, 1, "effort: EFFORT_DEEP"), IsSwept());
  EXPECT_THAT(TuneOne(daemon_, 1, "again: true"), IsSwept());
}

TEST_F(DecideTest, CancellingTuneDropsWhatNobodyElseWaitsFor) {
  daemon_.Set(Cue::kHold);
  auto waiting = AskLater(daemon_, 1);
  ASSERT_TRUE(daemon_.AwaitOpened(1));
  EXPECT_THAT(daemon_.connection().Tune(TuneOn({1, 2, 3}), absl::Seconds(0.3),
                                        [](const auto&) {}),
              Fails(absl::StatusCode::kDeadlineExceeded, ""));
  ASSERT_TRUE(AwaitQueueDepth(daemon_, 1));
  daemon_.Set(Cue::kHold, false);
  EXPECT_THAT(waiting.get(), IsSwept());
  EXPECT_THAT(daemon_.Opened(), ElementsAre(1));
}

TEST_F(DecideTest, TuneMeasuresAProvisionalEntryAgain) {
  daemon_.Set(Cue::kDisturbed);
  EXPECT_EQ(Ask(daemon_, 1, kWait).provisional(), v1::PROVISIONAL_CONTENTION);
  daemon_.Set(Cue::kDisturbed, false);
  const v1::Decision again = TuneOne(daemon_, 1);
  EXPECT_THAT(again, IsSwept());
  EXPECT_EQ(again.provisional(), v1::PROVISIONAL_UNSPECIFIED);
}

TEST_F(DecideTest, AProvisionalEntryIsServedIfMeasuringItAgainFails) {
  daemon_.Set(Cue::kDisturbed);
  ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  daemon_.Set(Cue::kNoMemory);
  EXPECT_THAT(TuneOne(daemon_, 1), IsHit());
  EXPECT_THAT(TuneOne(daemon_, 1), IsHit());
  EXPECT_THAT(daemon_.Opened(), ElementsAre(1, 1));
}

TEST_F(DecideTest, ListEntriesPagesThroughTheCache) {
  ASSERT_OK(Tune(TuneOn({1, 2, 3})));
  auto request = Parse<v1::ListEntriesRequest>("page_size: 2");
  std::vector<int64_t> batches;
  do {
    ASSERT_OK_AND_ASSIGN(const auto page,
                         daemon_.connection().ListEntries(request, kPatience));
    EXPECT_LE(page.entries_size(), 2);
    for (const v1::Entry& entry : page.entries()) {
      batches.push_back(entry.key().problem().x().dims(0));
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  EXPECT_THAT(batches, ElementsAre(1, 2, 3));

  request.set_page_token("'; --");
  EXPECT_THAT(daemon_.connection().ListEntries(request, kPatience),
              Fails(absl::StatusCode::kInvalidArgument, "page_token"));
}

}  // namespace
}  // namespace tunerd
