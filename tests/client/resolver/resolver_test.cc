#include "client/resolver/resolver.h"

#include <malloc.h>

#include <thread>

#include "absl/synchronization/notification.h"
#include "conv/problem.h"
#include "host/paths.h"
#include "tests/host/machine.h"
#include "tests/server/daemon.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::internal::CaptureStderr;
using ::testing::internal::GetCapturedStderr;

struct ScriptedDevice : CallerDevice {
  absl::StatusOr<CallerIdentity> Identify() const override { return caller; }
  absl::StatusOr<SynchronizeFn> PrepareToWait() const override {
    ++synchronizations;
    return synchronize;
  }

  CallerIdentity caller = {
      kScriptedUuid,
      Parse<v1::DeviceModel>(
          "name: 'Scripted GPU' compute_capability: 90 sm_count: 132"),
      Parse<v1::CudnnLibrary>("version { version: 91900 cuda_major: 13 }")};
  SynchronizeFn synchronize = absl::OkStatus;
  mutable std::atomic<int> synchronizations = 0;
};

class Resolving : public testing::Test {
 protected:
  Resolving() { machine_.MakeFolder("run/tunerd"); }

  void StartSystemDaemon() {
    ASSERT_OK(daemon_.Start({"--socket", SystemSocket(kScriptedUuid)}));
  }

  // Made at its first use, from `settings_`.
  Resolver& resolver() {
    if (!resolver_) resolver_.emplace(settings_, clock_);
    return *resolver_;
  }

  v1::Decision Ask(Resolver& whom, int batch) {
    return *whom.Ask(device_, {{SampleProblem(batch)}})[0];
  }
  v1::Decision Ask(int batch) { return Ask(resolver(), batch); }
  v1::Outcome AskNearest(int batch) {
    const Query query = {.problems = {SampleProblem(batch)}, .nearest = true};
    return resolver().AskOne(device_, query).decision->outcome();
  }

  TestMachine machine_;
  DaemonProcess daemon_;
  FakeClock clock_;
  ScriptedDevice device_;
  ClientSettings settings_;
  std::optional<Resolver> resolver_;
};

TEST_F(Resolving, RemembersAnAnswerButNeverAMiss) {
  StartSystemDaemon();
  Resolver waiting(settings_);
  settings_.on_miss = v1::ON_MISS_SKIP;
  EXPECT_EQ(Ask(1).outcome(), v1::OUTCOME_MISS);
  EXPECT_EQ(Ask(waiting, 1).outcome(), v1::OUTCOME_SWEPT);
  EXPECT_EQ(Ask(1).outcome(), v1::OUTCOME_HIT);
  daemon_.Stop();
  EXPECT_EQ(Ask(1).outcome(), v1::OUTCOME_HIT);
  EXPECT_EQ(Ask(waiting, 1).outcome(), v1::OUTCOME_HIT);
  EXPECT_EQ(device_.synchronizations, 1);
}

TEST_F(Resolving, LogsThatOnlyTheOtherLayoutWasTunedWhetherItWaitsOrNot) {
  StartSystemDaemon();
  settings_.job_dir = machine_.MakeFolder("job");
  Ask(1);
  const Query other = {{*InOtherLayout(SampleProblem(1))}};
  ClientSettings skipping = settings_;
  skipping.on_miss = v1::ON_MISS_SKIP;
  EXPECT_THAT(Resolver(skipping).AskOne(device_, other).decision->message(),
              testing::MatchesRegex("known as n..., not n..."));
  EXPECT_EQ(resolver().AskOne(device_, other).decision->outcome(),
            v1::OUTCOME_SWEPT);
  ASSERT_OK_AND_ASSIGN(const auto log, ReadJobLog(settings_.job_dir));
  const auto flag = [](bool value) {
    return testing::Property(&job::Record::tuned_in_other_layout, value);
  };
  EXPECT_THAT(log, ElementsAre(flag(false), flag(true), flag(true)));
}

TEST_F(Resolving, AnswersMostNewSizesWithoutTheDaemonYetFindsEachTunedOne) {
  StartSystemDaemon();
  Resolver ahead(settings_);
  for (const int batch : {100, 150}) Ask(ahead, batch);
  for (const int batch : {120, 70, 200}) {
    EXPECT_EQ(AskNearest(batch), v1::OUTCOME_NEAREST);
  }
  for (const int batch : {100, 150}) {
    EXPECT_EQ(AskNearest(batch), v1::OUTCOME_HIT);
  }
  EXPECT_THAT(daemon_.Opened(), ElementsAre(100, 150));
  daemon_.Stop();
  for (int batch = 50; batch <= 260; ++batch) {
    if (batch == 100 || (batch >= 144 && batch <= 150)) continue;
    ASSERT_EQ(AskNearest(batch), v1::OUTCOME_NEAREST) << batch;
  }
}

TEST_F(Resolving, AsksAboutFewMissesOfAJobThatWillNotWait) {
  StartSystemDaemon();
  const auto calls_for_1000_sizes = [this] {
    resolver_.reset();
    const uint64_t before = daemon_.status().counters().misses();
    for (int batch = 1000; batch < 2000; ++batch) {
      EXPECT_EQ(AskNearest(batch), v1::OUTCOME_MISS);
    }
    return daemon_.status().counters().misses() - before;
  };
  settings_.max_wait = absl::ZeroDuration();
  EXPECT_EQ(calls_for_1000_sizes(), 1);
  settings_ = {.on_miss = v1::ON_MISS_SKIP};
  EXPECT_EQ(calls_for_1000_sizes(), 1);
}

TEST_F(Resolving, KeepsItsMemoryAndTheCacheBoundedOver100000Sizes) {
  StartSystemDaemon();
  settings_.job_dir = machine_.MakeFolder("job");
  // No tensor passes 2^31 bytes or elements among these sizes.
  ASSERT_EQ(AskNearest(250'000), v1::OUTCOME_SWEPT);
  const size_t before = mallinfo2().uordblks + mallinfo2().hblkhd;
  for (int batch = 200'000; batch <= 300'000; ++batch) {
    if (batch == 250'000) continue;
    ASSERT_EQ(AskNearest(batch), v1::OUTCOME_NEAREST) << batch;
  }
  // The log's index is what grows, until the log is full.
  EXPECT_LT(mallinfo2().uordblks + mallinfo2().hblkhd, before + (4 << 20));
  EXPECT_THAT(daemon_.Opened(), ElementsAre(250'000));
}

TEST_F(Resolving, SweepsEachSizeIfNearestOnesAreTurnedOff) {
  StartSystemDaemon();
  settings_.exact_sizes = true;
  for (const int batch : {10, 11, 12, 13}) {
    EXPECT_EQ(AskNearest(batch), v1::OUTCOME_SWEPT);
  }
}

TEST_F(Resolving, AnswersMoreProblemsThanOneCallMayHoldInTheirOrder) {
  StartSystemDaemon();
  Ask(1500);
  settings_.on_miss = v1::ON_MISS_SKIP;
  Query query;
  for (int batch = 1; batch <= 1600; ++batch) {
    query.problems.push_back(SampleProblem(batch));
  }
  const std::vector<SharedDecision> decisions =
      Resolver(settings_).Ask(device_, query);
  for (int i = 0; i < 1600; ++i) {
    ASSERT_EQ(decisions.at(i)->outcome(),
              i == 1499 ? v1::OUTCOME_HIT : v1::OUTCOME_MISS);
  }
}

TEST_F(Resolving, QueuesAMissInTheBackgroundWithoutWaiting) {
  StartSystemDaemon();
  settings_.on_miss = v1::ON_MISS_BACKGROUND;
  EXPECT_THAT(Ask(1).message(), HasSubstr("queued"));
  EXPECT_EQ(device_.synchronizations, 0);
}

TEST_F(Resolving, WaitsToHaveAProvisionalEntryMeasuredAgain) {
  StartSystemDaemon();
  daemon_.Set(Cue::kDisturbed);
  ASSERT_EQ(Ask(1).provisional(), v1::PROVISIONAL_CONTENTION);
  Resolver later(settings_);
  EXPECT_TRUE(Ask(later, 1).has_pick());
  EXPECT_EQ(device_.synchronizations, 2);
}

TEST_F(Resolving, TakesTheUsersDaemonWhereTheSystemsLacksItsCudnn) {
  StartSystemDaemon();
  DaemonProcess own;
  device_.caller.cudnn.mutable_version()->set_version(91400);
  device_.caller.cudnn.set_dir(own.InstallCudnn(91400));
  EXPECT_THAT(Ask(1).message(), HasSubstr("lacks cuDNN 9.14.0"));

  ASSERT_OK(
      own.Start({"--user", "--socket", UserSocket(kScriptedUuid).value()}));
  clock_.Advance(DaemonLink::kShortBackoff);
  EXPECT_EQ(Ask(1).outcome(), v1::OUTCOME_SWEPT);
  EXPECT_THAT(own.Opened(), ElementsAre(1));
}

TEST_F(Resolving, StartsTheUsersDaemonAgainAfterItHasLeft) {
  machine_.Set(kScriptVariable, daemon_.path());
  machine_.WriteScript(
      "bin/tunerd", absl::StrCat("exec '", BuildPath("bin/tunerd"),
                                 "' \"$@\" --worker '", Stage::Worker(), "'"));
  settings_.autostart = true;
  device_.caller.cudnn.set_dir(daemon_.InstallCudnn(91900));
  CaptureStderr();
  for (const int batch : {1, 2}) {
    const v1::Decision decision = Ask(batch);
    EXPECT_EQ(decision.outcome(), v1::OUTCOME_SWEPT) << decision.message();
    const auto status =
        Connection(UserSocket(kScriptedUuid).value()).GetStatus(kPatience);
    if (!status.ok()) break;
    kill(status->pid(), SIGTERM);
    EXPECT_TRUE(BecomesTrue([&] { return !IsRunning(status->pid()); }));
  }
  EXPECT_EQ(GetCapturedStderr(), "");
}

TEST_F(Resolving, WaitsOnceForADaemonThatHangsWhileStartingAndUsesItLater) {
  machine_.WriteScript(
      "bin/tunerd",
      absl::StrCat("echo $$ >> '", machine_ / "pids", "'; exec sleep 60"));
  settings_.autostart = true;
  settings_.max_wait = absl::Seconds(1);
  EXPECT_THAT(Ask(1).message(), HasSubstr("still not listening"));
  clock_.Advance(DaemonLink::kLongBackoff);
  EXPECT_THAT(Ask(1).message(), HasSubstr("no daemon runs"));
  const std::string pids = FileBytes(machine_ / "pids");
  ASSERT_EQ(std::ranges::count(pids, '\n'), 1);
  kill(std::stoi(pids), SIGKILL);

  ASSERT_OK(daemon_.Start({"--socket", UserSocket(kScriptedUuid).value()}));
  clock_.Advance(DaemonLink::kShortBackoff);
  Ask(1);
  EXPECT_GT(daemon_.status().counters().misses(), 0);
}

TEST_F(Resolving, WarnsOnceOfADaemonThatCannotSweep) {
  StartSystemDaemon();
  int batch = 0;
  for (const Cue cue : {Cue::kNoKernels, Cue::kNoMemory, Cue::kGpuBusy,
                        Cue::kCrashOnOpen, Cue::kCrashAtStart}) {
    daemon_.Set(cue);
    Resolver job(settings_);
    CaptureStderr();
    const std::string cause = Ask(job, ++batch).message();
    Ask(job, ++batch);
    const bool fault = cue != Cue::kNoKernels && cue != Cue::kNoMemory;
    EXPECT_EQ(GetCapturedStderr(),
              fault ? "tunerd: the daemon cannot sweep: " + cause +
                          "; going on with cuDNN's heuristic\n"
                    : "");
    daemon_.Set(cue, false);
  }
}

TEST_F(Resolving, WarnsOnceOfADaemonWithAnotherSharedTier) {
  const std::string tier = "file://" + machine_ / "tier";
  ASSERT_OK(daemon_.Start({"--user", "--remote", tier}));
  settings_.socket = daemon_.socket();
  settings_.job_dir = machine_.MakeFolder("job");
  const auto said = [this](const std::string& wanted) {
    machine_.Set("TUNERD_REMOTE", wanted);
    Resolver process(settings_);
    CaptureStderr();
    EXPECT_TRUE(Ask(process, 1).has_pick());
    return GetCapturedStderr();
  };
  EXPECT_EQ(said(""), "");
  EXPECT_EQ(said(tier), "");
  EXPECT_THAT(said(tier + "2"),
              HasSubstr(absl::StrCat("kill ", daemon_.status().pid(), "\n")));
  EXPECT_EQ(said(tier + "2"), "");
}

TEST_F(Resolving, TakesNothingFromADaemonOfAnotherModel) {
  ASSERT_OK(daemon_.Start());
  settings_.socket = daemon_.socket();
  device_.caller.model.set_sm_count(16);
  EXPECT_THAT(Ask(1).message(), HasSubstr("not of this one's model"));
  EXPECT_THAT(daemon_.Opened(), ElementsAre());
}

TEST_F(Resolving, WarnsOnceOfAKilledDaemonAndUsesItsSuccessor) {
  StartSystemDaemon();
  Ask(1);
  daemon_.Stop(SIGKILL);
  CaptureStderr();
  EXPECT_EQ(Ask(2).outcome(), v1::OUTCOME_ERROR);
  clock_.Advance(DaemonLink::kShortBackoff);
  EXPECT_EQ(Ask(3).outcome(), v1::OUTCOME_ERROR);
  EXPECT_EQ(std::ranges::count(GetCapturedStderr(), '\n'), 1);

  ASSERT_OK(daemon_.Restart());
  clock_.Advance(DaemonLink::kShortBackoff);
  EXPECT_EQ(Ask(2).outcome(), v1::OUTCOME_SWEPT);
}

TEST_F(Resolving, LeavesAFrozenDaemonAloneForAWhile) {
  StartSystemDaemon();
  Ask(1);
  daemon_.process().Kill(SIGSTOP);
  ASSERT_TRUE(BecomesTrue([&] {
    return !daemon_.connection().CheckHealth(absl::Milliseconds(50)).ok();
  }));
  EXPECT_THAT(Ask(2).message(), HasSubstr("did not answer"));
  daemon_.process().Kill(SIGCONT);
  clock_.Advance(DaemonLink::kLongBackoff - absl::Seconds(1));
  EXPECT_THAT(Ask(2).message(), HasSubstr("did not answer"));
  clock_.Advance(absl::Seconds(1));
  EXPECT_EQ(Ask(2).outcome(), v1::OUTCOME_SWEPT);
}

TEST_F(Resolving, NoticesADaemonThatFreezesOrDiesDuringALongWait) {
  settings_.max_wait = absl::Hours(1);
  daemon_.Set(Cue::kHold);
  int opened = 0;
  for (const int signal : {SIGSTOP, SIGKILL}) {
    StartSystemDaemon();
    const std::jthread saboteur([&] {
      EXPECT_TRUE(daemon_.AwaitOpened(++opened));
      daemon_.process().Kill(signal);
    });
    EXPECT_THAT(Ask(signal).message(), HasSubstr("tunerd at "));
    daemon_.Stop(SIGKILL);
    clock_.Advance(DaemonLink::kLongBackoff);
  }
}

TEST_F(Resolving, GivesUpOnAGpuThatNeverComesToRest) {
  StartSystemDaemon();
  settings_.max_wait = absl::Milliseconds(50);
  const auto rest = std::make_shared<absl::Notification>();
  device_.synchronize = [rest] {
    rest->WaitForNotification();
    return absl::OkStatus();
  };
  EXPECT_THAT(Ask(1).message(), HasSubstr("did not come to rest"));
  rest->Notify();
  EXPECT_THAT(daemon_.Opened(), ElementsAre());
}

TEST_F(Resolving, SharesOneBudgetWithTheJobsOtherProcesses) {
  StartSystemDaemon();
  daemon_.Set(Cue::kHold);
  settings_.job_dir = machine_.MakeFolder("job");
  settings_.max_wait = absl::Milliseconds(100);
  Resolver first(settings_);
  Resolver second(settings_);
  EXPECT_EQ(Ask(first, 1).outcome(), v1::OUTCOME_MISS);
  EXPECT_THAT(Ask(second, 2).message(), HasSubstr("used up"));
  EXPECT_EQ(device_.synchronizations, 1);
}

TEST_F(Resolving, LogsEachProblemOnceForTheJob) {
  StartSystemDaemon();
  settings_.job_dir = machine_.MakeFolder("job");
  settings_.max_wait = absl::Seconds(5);
  device_.synchronize = [this] {
    clock_.Advance(absl::Seconds(5));
    return absl::OkStatus();
  };
  for (const int batch : {1, 2, 1, 2}) Ask(batch);
  ASSERT_OK_AND_ASSIGN(const auto records, ReadJobLog(settings_.job_dir));
  ASSERT_EQ(records.size(), 2);
  EXPECT_EQ(records[0].outcome(), v1::OUTCOME_SWEPT);
  EXPECT_EQ(records[0].effort(), v1::EFFORT_QUICK);
  EXPECT_EQ(records[0].seconds(), 5);
  EXPECT_EQ(records[0].socket(), daemon_.socket());
  EXPECT_EQ(records[1].miss_reason(), v1::MISS_REASON_UNKNOWN);
  EXPECT_THAT(records[1].problem(), EqualsProto(SampleProblem(2)));
}

TEST_F(Resolving, AsksNothingWhenDisabled) {
  StartSystemDaemon();
  settings_.disabled = true;
  EXPECT_EQ(Ask(1).message(), "TUNERD_DISABLE is set");
  EXPECT_EQ(daemon_.status().counters().misses(), 0);
}

}  // namespace
}  // namespace tunerd
