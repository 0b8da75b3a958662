// Daemons with caches of their own, and one shared tier.

#include <set>

#include "absl/strings/str_join.h"
#include "conv/list/problem_list.h"
#include "tests/cache/remote/redis.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string WarningsOf(const DaemonProcess& daemon) {
  return absl::StrJoin(daemon.status().warnings(), "\n");
}

// The parameter is the kind of tier.
class ClusterTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    url_ = "file://" + redis_ / "tier";
    if (GetParam() == "redis") {
      ASSERT_OK(redis_.Start());
      url_ = redis_.url();
    }
    ASSERT_OK(first_.Start({"--remote", url_}));
    second_.environment = {{"TUNERD_REMOTE", url_}};
    ASSERT_OK(second_.Start());
  }

  // Leaves the first in a sweep of batch 1, and the second waiting for it.
  std::future<v1::Decision> SecondWaitsForFirst() {
    first_.Set(Cue::kHold);
    Ask(first_, 1, "on_miss: ON_MISS_BACKGROUND");
    EXPECT_TRUE(first_.AwaitOpened(1));
    auto waiting = AskLater(second_, 1);
    EXPECT_TRUE(AwaitQueueDepth(second_, 1));
    return waiting;
  }

  bool ComeToAgree(int batch) const {
    return BecomesTrue([&] {
      const v1::Entry entry = StoredEntry(first_, batch);
      return entry.has_key() &&
             entry.DebugString() == StoredEntry(second_, batch).DebugString();
    });
  }

  // Tasks go in the order of their keys, so batch 9's is the last.
  void AwaitSyncTasksOfFirst() {
    TuneOne(second_, 9);
    Ask(first_, 9);
    ASSERT_TRUE(ComeToAgree(9));
  }

  static constexpr char kDeep[] =
      "effort: EFFORT_DEEP budget {nanos: 10000000}";

  Redis redis_;
  std::string url_;
  DaemonProcess first_;
  DaemonProcess second_;
};

INSTANTIATE_TEST_SUITE_P(, ClusterTest, testing::Values("redis", "file"),
                         [](const auto& kind) { return kind.param; });

TEST_P(ClusterTest, EightDaemonsSweepEachCaseOnceAndServeTheSame) {
  ASSERT_OK_AND_ASSIGN(
      const ProblemList list,
      ParseProblemList(FileBytes(SourcePath("examples/resnet50.csv"))));
  ASSERT_EQ(list.cases.size(), 69);
  auto request = Parse<v1::DecideRequest>(kWait);
  for (const Case& one : list.cases) *request.add_problems() = one.problem;

  DaemonProcess others[6];
  std::vector<DaemonProcess*> daemons = {&first_, &second_};
  for (DaemonProcess& daemon : others) {
    ASSERT_OK(daemon.Start({"--remote", url_}));
    daemons.push_back(&daemon);
  }
  std::vector<std::future<absl::StatusOr<v1::DecideResponse>>> calls;
  for (DaemonProcess* daemon : daemons) {
    daemon->Set(Cue::kHold);
    calls.push_back(std::async(std::launch::async, [&request, daemon] {
      return daemon->connection().Decide(request, 2 * kPatience);
    }));
  }
  // So each of them contends, however the machine schedules them.
  for (DaemonProcess* daemon : daemons) EXPECT_TRUE(daemon->AwaitOpened(1));
  for (DaemonProcess* daemon : daemons) daemon->Set(Cue::kHold, false);
  for (auto& call : calls) {
    ASSERT_OK_AND_ASSIGN(const v1::DecideResponse response, call.get());
    EXPECT_THAT(response.decisions(), testing::Each(IsSwept()));
  }

  // Entries bear the time of their sweep, so equal ones are the same sweep's.
  const auto entries = [](const DaemonProcess& daemon) {
    std::set<std::string> texts;
    const auto page = daemon.connection().ListEntries({}, kPatience).value();
    for (const v1::Entry& entry : page.entries())
      texts.insert(entry.DebugString());
    return texts;
  };
  size_t sweeps = 0;
  for (const DaemonProcess* daemon : daemons) {
    sweeps += daemon->Opened().size();
    EXPECT_EQ(entries(*daemon), entries(first_));
    EXPECT_EQ(WarningsOf(*daemon), "");
  }
  EXPECT_EQ(sweeps, 69);
}

TEST_P(ClusterTest, StatusNamesTheTierAsItWasGiven) {
  EXPECT_EQ(first_.status().remote(), url_);
  EXPECT_EQ(second_.status().remote(), url_);
}

TEST_P(ClusterTest, ALeaseLastsAsLongAsItsSweep) {
  auto waiting = SecondWaitsForFirst();
  EXPECT_THAT(Ask(second_, 2, kWait), IsSwept());
  // Longer than a lease lasts that is not renewed.
  EXPECT_EQ(waiting.wait_for(std::chrono::seconds(7)),
            std::future_status::timeout);
  first_.Set(Cue::kHold, false);
  EXPECT_THAT(waiting.get(), IsSwept());
  EXPECT_THAT(second_.Opened(), ElementsAre(2));
}

TEST_P(ClusterTest, KillingTheLeasesHolderLosesNoRequest) {
  auto waiting = SecondWaitsForFirst();
  first_.Stop(SIGKILL);
  EXPECT_THAT(waiting.get(), IsSwept());
  EXPECT_THAT(second_.Opened(), ElementsAre(1));
}

TEST_P(ClusterTest, AMissThatMustNotWaitBringsTheEntryForTheNextCall) {
  first_.Set(Cue::kCompiled);
  ASSERT_THAT(TuneOne(first_, 1), IsSwept());
  EXPECT_THAT(Ask(second_, 1), Misses(v1::MISS_REASON_UNKNOWN, "shared tier"));
  ASSERT_TRUE(ComeToAgree(1));
  const std::string all =
      "want_alternatives: true plan_uids {x: 120 w: 119 y: 121}";
  EXPECT_THAT(Ask(second_, 1, all), EqualsProto(Ask(first_, 1, all)));
  EXPECT_EQ(Ask(second_, 1, all).plans_size(), 1);
  EXPECT_THAT(second_.Opened(), IsEmpty());
}

TEST_P(ClusterTest, ProvisionalAndEmptyEntriesStayOnTheirMachine) {
  first_.Set(Cue::kDisturbed);
  ASSERT_EQ(TuneOne(first_, 1).provisional(), v1::PROVISIONAL_CONTENTION);
  first_.Set(Cue::kDisturbed, false);
  first_.Set(Cue::kAllWrong);
  ASSERT_THAT(TuneOne(first_, 2), Misses(v1::MISS_REASON_NO_FIT, ""));
  EXPECT_THAT(TuneOne(second_, 1), IsSwept());
  EXPECT_THAT(TuneOne(second_, 2), IsSwept());
  EXPECT_THAT(second_.Opened(), ElementsAre(1, 2));

  EXPECT_EQ(TuneOne(first_, 1).provisional(), v1::PROVISIONAL_UNSPECIFIED);
  EXPECT_THAT(first_.Opened(), ElementsAre(1, 2));
}

TEST_P(ClusterTest, ADeeperOrRepeatedSweepReplacesTheSharedEntry) {
  ASSERT_THAT(TuneOne(first_, 1), IsSwept());
  EXPECT_EQ(TuneOne(second_, 1, kDeep).effort(), v1::EFFORT_DEEP);
  EXPECT_EQ(TuneOne(first_, 1, kDeep).effort(), v1::EFFORT_DEEP);
  EXPECT_THAT(first_.Opened(), ElementsAre(1));

  const v1::Entry before = StoredEntry(first_, 1);
  ASSERT_THAT(TuneOne(first_, 1, "again: true"), IsSwept());
  EXPECT_THAT(TuneOne(second_, 1), IsHit());
  ASSERT_TRUE(ComeToAgree(1));
  EXPECT_THAT(StoredEntry(second_, 1), testing::Not(EqualsProto(before)));
}

TEST_P(ClusterTest, AKernelThatFailedHereDoesNotComeBackFromTheTier) {
  ASSERT_THAT(TuneOne(first_, 1, kDeep), IsSwept());
  first_.Set(Cue::kAllWrong);
  const auto wrong = Misses(v1::MISS_REASON_NO_FIT, "wrong_result");
  EXPECT_THAT(TuneOne(first_, 1, "again: true"), wrong);
  EXPECT_THAT(TuneOne(first_, 1), wrong);
  AwaitSyncTasksOfFirst();
  EXPECT_THAT(Ask(first_, 1), wrong);
  EXPECT_THAT(
      TuneOne(first_, 1, "effort: EFFORT_DEEP budget {nanos: 20000000}"),
      wrong);
}

TEST_P(ClusterTest, FailuresOutliveAnEntryThatTheTierReplaces) {
  first_.Set(Cue::kKernelCrashes);
  first_.Set(Cue::kDisturbed);
  ASSERT_THAT(TuneOne(first_, 1), IsSwept());
  ASSERT_THAT(TuneOne(second_, 1), IsSwept());
  EXPECT_EQ(TuneOne(first_, 1).message(), "from the shared tier");
  EXPECT_EQ(StoredEntry(first_, 1).failures_size(), 1);
}

TEST_P(ClusterTest, WhatIsSweptUnderADenialStaysOnItsMachine) {
  ASSERT_THAT(TuneOne(second_, 1), IsSwept());
  DenyEngine(first_, 2);
  for (const int batch : {1, 2}) {
    EXPECT_THAT(TuneOne(first_, batch, kDeep), Picks(v1::OUTCOME_SWEPT, 1));
  }
  DenyEngine(first_, 2, /*lift=*/true);
  ASSERT_OK(first_.Restart());
  for (const int batch : {1, 2}) TuneOne(first_, batch);
  AwaitSyncTasksOfFirst();
  for (const int batch : {1, 2}) {
    EXPECT_THAT(TuneOne(second_, batch, kDeep), IsSwept());
  }
}

TEST_P(ClusterTest, ASharedEntryWhoseWinnerIsDeniedHereIsSweptOnce) {
  ASSERT_THAT(TuneOne(second_, 1, kDeep), IsSwept());
  DenyEngine(first_, 2);
  EXPECT_THAT(Ask(first_, 1, kWait), Picks(v1::OUTCOME_SWEPT, 1));
  TuneOne(first_, 1);
  AwaitSyncTasksOfFirst();
  EXPECT_THAT(Ask(first_, 1, kWait), Picks(v1::OUTCOME_HIT, 1));
  EXPECT_THAT(first_.Opened(), ElementsAre(1));
}

TEST_P(ClusterTest, TuningAgainSweepsACaseThatOnlyTheTierHolds) {
  ASSERT_THAT(TuneOne(second_, 1, kDeep), IsSwept());
  const v1::Decision again = TuneOne(first_, 1, "again: true");
  EXPECT_THAT(first_.Opened(), ElementsAre(1));
  EXPECT_EQ(again.effort(), v1::EFFORT_DEEP) << "the incumbent's";
  EXPECT_EQ(again.message(), "");
}

TEST_P(ClusterTest, ClearedEntriesComeBackUnlessTheTierIsClearedToo) {
  ASSERT_THAT(TuneOne(first_, 1), IsSwept());
  ASSERT_THAT(TuneOne(first_, 2), IsSwept());
  const auto clear = [&](const v1::ClearRequest& request) {
    return first_.connection().Clear(request, kPatience);
  };
  EXPECT_THAT(clear(Parse<v1::ClearRequest>("shared: true")),
              Fails(absl::StatusCode::kInvalidArgument, "filter: is empty"));
  ASSERT_OK_AND_ASSIGN(
      auto done,
      clear(Parse<v1::ClearRequest>("all: true shared: true dry_run: true")));
  EXPECT_EQ(done.shared_entries(), 2);
  ASSERT_OK_AND_ASSIGN(done, clear(Parse<v1::ClearRequest>("all: true")));
  EXPECT_EQ(done.remote(), url_);

  auto request = Parse<v1::ClearRequest>("shared: true filter {gpu: 'script'}");
  *request.mutable_filter()->mutable_problem() = SampleProblem(2);
  ASSERT_OK_AND_ASSIGN(done, clear(request));
  EXPECT_EQ(done.shared_entries(), 1);
  EXPECT_THAT(TuneOne(first_, 1), IsSwept());
  EXPECT_THAT(TuneOne(first_, 2), IsSwept());
  EXPECT_THAT(first_.Opened(), ElementsAre(1, 2, 2));
}

using RedisClusterTest = ClusterTest;
INSTANTIATE_TEST_SUITE_P(, RedisClusterTest, testing::Values("redis"),
                         [](const auto& kind) { return kind.param; });

TEST_P(RedisClusterTest, KillingRedisLosesNoRequestAndAllAgreeOnceItIsBack) {
  auto waiting = SecondWaitsForFirst();
  auto holding = AskLater(first_, 1);
  redis_.Kill();
  EXPECT_THAT(waiting.get(), IsSwept());
  first_.Set(Cue::kHold, false);
  EXPECT_TRUE(holding.get().has_pick());
  EXPECT_THAT(WarningsOf(second_), HasSubstr("failures of the shared tier"));

  ASSERT_OK(redis_.Start());
  EXPECT_TRUE(ComeToAgree(1));
}

TEST_P(RedisClusterTest, AFrozenRedisIsCountedOnceAndThenSkipped) {
  ASSERT_THAT(Ask(first_, 1, kWait), IsSwept());
  redis_.Signal(SIGSTOP);
  EXPECT_THAT(Ask(first_, 1, kWait), IsHit());
  EXPECT_EQ(WarningsOf(first_), "");

  EXPECT_THAT(Ask(first_, 2, kWait), IsSwept());
  EXPECT_THAT(WarningsOf(first_), HasSubstr(": 1 (no answer"));
  EXPECT_TRUE(first_.Stop().ok());
}

TEST_P(RedisClusterTest, ATierThatTakesNoWritesIsStillRead) {
  for (const int batch : {8, 9})
    ASSERT_THAT(TuneOne(second_, batch), IsSwept());
  ASSERT_EQ(redis_.Command({"CONFIG", "SET", "maxmemory", "1"}), "OK\n");
  ASSERT_THAT(TuneOne(first_, 1), IsSwept());
  EXPECT_THAT(WarningsOf(first_), HasSubstr("maxmemory"));

  EXPECT_EQ(TuneOne(first_, 8).message(), "from the shared tier");
  // This fetch must not wait behind batch 1, which cannot be published.
  Ask(first_, 9);
  EXPECT_TRUE(ComeToAgree(9));
  EXPECT_THAT(first_.Opened(), ElementsAre(1));
}

TEST(RemoteFolderTest, ThatCannotBeWrittenLosesNoRequest) {
  DaemonProcess daemon;
  ASSERT_OK(daemon.Start({"--remote", "file://" + daemon / "unmounted/tier"}));
  EXPECT_THAT(Ask(daemon, 1, kWait), IsSwept());
  EXPECT_THAT(WarningsOf(daemon), HasSubstr("No such file"));
}

TEST(RemoteFlagTest, ABadUrlIsWrongUsageAndIsNotRepeated) {
  DaemonProcess daemon;
  EXPECT_THAT(daemon.Start({"--remote", "redis://:sesame@localhost"}),
              Fails(absl::StatusCode::kFailedPrecondition, "password"));
  EXPECT_THAT(daemon.log(), testing::Not(HasSubstr("sesame")));
}

}  // namespace
}  // namespace tunerd
