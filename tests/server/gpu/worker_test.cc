// The worker's life and faults, and the cuDNNs that it loads.

#include <filesystem>

#include "absl/strings/str_format.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr auto kUnusable = absl::StatusCode::kFailedPrecondition;

MATCHER_P2(FailedBy, cause, text, "") {
  *result_listener << arg.ShortDebugString();
  return arg.choice().engine().index() == 3 && arg.cause() == cause &&
         arg.detail().find(text) != std::string::npos;
}

std::string WaitWithCudnn(int version, const std::string& dir = "") {
  return absl::StrFormat(
      "%s caller {cudnn {version {version: %d cuda_major: 13} dir: '%s'}}",
      kWait, version, dir);
}

class WorkerTest : public testing::Test {
 protected:
  DaemonProcess daemon_;
};

TEST_F(WorkerTest, AKernelThatCrashesIsRecordedAndNotTriedAgain) {
  ASSERT_OK(daemon_.Start());
  daemon_.Set(Cue::kKernelCrashes);
  EXPECT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  EXPECT_THAT(TuneOne(daemon_, 1, "again: true"), IsSwept());
  EXPECT_THAT(StoredEntry(daemon_, 1).failures(),
              ElementsAre(FailedBy(v1::Failure::CAUSE_CRASH, "SIGSEGV")));
  const v1::Counters counters = daemon_.status().counters();
  EXPECT_EQ(counters.worker_failures(), 1);
  EXPECT_EQ(counters.rejected_candidates(), 1);
}

TEST_F(WorkerTest, ACrashIsRememberedEvenIfItsSweepIsDiscarded) {
  ASSERT_OK(daemon_.Start());
  ASSERT_THAT(TuneOne(daemon_, 1), IsSwept());
  daemon_.Set(Cue::kKernelCrashes);
  daemon_.Set(Cue::kDisturbed);
  ASSERT_THAT(TuneOne(daemon_, 1, "again: true"),
              Misses(v1::MISS_REASON_GPU_BUSY, "disturbed"));
  daemon_.Set(Cue::kDisturbed, false);
  EXPECT_THAT(TuneOne(daemon_, 1, "again: true"), IsSwept());
  EXPECT_EQ(daemon_.status().counters().worker_failures(), 1);
  EXPECT_THAT(StoredEntry(daemon_, 1).failures(),
              ElementsAre(FailedBy(v1::Failure::CAUSE_CRASH, "SIGSEGV")));
}

TEST_F(WorkerTest, AnExpiredWaitSaysWhetherItsSweepHadBegun) {
  ASSERT_OK(daemon_.Start());
  daemon_.Set(Cue::kHold);
  auto holding = AskLater(daemon_, 1);
  ASSERT_TRUE(daemon_.AwaitOpened(1));
  const std::string briefly = absl::StrCat(kWait, " max_wait {nanos: 9000000}");
  EXPECT_THAT(Ask(daemon_, 1, briefly),
              Misses(v1::MISS_REASON_WAIT_EXPIRED, "not ended"));
  EXPECT_THAT(Ask(daemon_, 2, briefly),
              Misses(v1::MISS_REASON_WAIT_EXPIRED, "not begun"));
  daemon_.Set(Cue::kHold, false);
}

TEST_F(WorkerTest, AKernelThatRuinsTheContextCostsItselfAlone) {
  ASSERT_OK(daemon_.Start());
  daemon_.Set(Cue::kKernelRuinsContext);
  EXPECT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  EXPECT_THAT(
      StoredEntry(daemon_, 1).failures(),
      ElementsAre(FailedBy(v1::Failure::CAUSE_CRASH, "illegal address")));
}

TEST_F(WorkerTest, AKernelThatHangsIsKilledAndBannedUnlessTheGpuWasShared) {
  ASSERT_OK(daemon_.Start({"--candidate-timeout", "1"}));
  daemon_.Set(Cue::kKernelHangs);
  EXPECT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  EXPECT_THAT(
      StoredEntry(daemon_, 1).failures(),
      ElementsAre(FailedBy(v1::Failure::CAUSE_HANG, "killed after 1s")));
  daemon_.Set(Cue::kDisturbed);
  EXPECT_THAT(Ask(daemon_, 2, kWait), IsSwept());
  EXPECT_THAT(StoredEntry(daemon_, 2).failures(),
              ElementsAre(FailedBy(v1::Failure::CAUSE_TIME_OUT, "")));
}

TEST_F(WorkerTest, ASweepEndsAtItsDeadlineAndTheNextIsServed) {
  ASSERT_OK(daemon_.Start({"--sweep-timeout", "2"}));
  daemon_.Set(Cue::kHold);
  EXPECT_THAT(Ask(daemon_, 1, kWait),
              Errs(absl::StatusCode::kDeadlineExceeded, "killed after 2s"));
  daemon_.Set(Cue::kHold, false);
  EXPECT_THAT(Ask(daemon_, 1, kWait), IsSwept());
}

TEST_F(WorkerTest, EachEndOfASweepHasItsOwnAnswer) {
  ASSERT_OK(daemon_.Start());
  const auto on = [&](Cue cue) {
    daemon_.Set(cue);
    v1::Decision decision = Ask(daemon_, 1 + static_cast<int>(cue), kWait);
    daemon_.Set(cue, false);
    return decision;
  };
  EXPECT_THAT(on(Cue::kCrashAtStart), Errs(kUnusable, "SIGSEGV"));
  EXPECT_THAT(on(Cue::kOtherRelease), Errs(kUnusable, "release 0.0.0"));
  EXPECT_THAT(on(Cue::kCrashOnOpen),
              Errs(absl::StatusCode::kAborted, "SIGSEGV"));
  EXPECT_THAT(on(Cue::kGpuBusy), Misses(v1::MISS_REASON_GPU_BUSY, "busy"));
  EXPECT_THAT(on(Cue::kNoMemory),
              Misses(v1::MISS_REASON_NO_MEMORY, "do not fit"));
  EXPECT_EQ(daemon_.status().worker_pid(), 0);
  EXPECT_THAT(on(Cue::kNoKernels),
              Errs(absl::StatusCode::kUnimplemented, "no kernel"));
  EXPECT_THAT(on(Cue::kAllWrong),
              Misses(v1::MISS_REASON_NO_FIT, "eng0 (wrong_result)"));
  EXPECT_THAT(Ask(daemon_, 100, kWait), IsSwept());
}

TEST_F(WorkerTest, RepeatedFailuresPauseSweepsButNotHits) {
  ASSERT_OK(daemon_.Start());
  ASSERT_THAT(Ask(daemon_, 100, kWait), IsSwept());
  daemon_.Set(Cue::kCrashOnOpen);
  ASSERT_OK_AND_ASSIGN(const auto response,
                       daemon_.connection().Decide(
                           DecideOn({1, 2, 3, 4, 5, 6}, kWait), kPatience));
  EXPECT_THAT(response.decisions(5),
              Misses(v1::MISS_REASON_BACKING_OFF, "SIGSEGV"));
  EXPECT_THAT(daemon_.Opened(), ElementsAre(100, 1, 2, 3, 4, 5));
  EXPECT_THAT(Ask(daemon_, 100), IsHit());
}

TEST_F(WorkerTest, ItStaysForTheNextSweepUnlessMemoryIsLow) {
  ASSERT_OK(daemon_.Start({"--worker-idle", "3600"}));
  Ask(daemon_, 1, kWait);
  const int pid = daemon_.status().worker_pid();
  Ask(daemon_, 2, kWait);
  EXPECT_EQ(daemon_.status().worker_pid(), pid);
  EXPECT_TRUE(IsRunning(pid));
  daemon_.Set(Cue::kLowMemory);
  EXPECT_THAT(Ask(daemon_, 3, kWait), Picks(v1::OUTCOME_SWEPT, 1));
  EXPECT_FALSE(IsRunning(pid));
}

TEST_F(WorkerTest, ItExitsWhenIdle) {
  ASSERT_OK(daemon_.Start({"--worker-idle", "0.05"}));
  ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  EXPECT_TRUE(
      BecomesTrue([&] { return !IsRunning(daemon_.Workers().back()); }));
}

TEST_F(WorkerTest, OneThatIsStoppedFromOutsideIsReplacedAndBlamesNobody) {
  ASSERT_OK(daemon_.Start({"--worker-idle", "3600"}));
  Ask(daemon_, 1, kWait);
  const int idle = daemon_.Workers().back();
  ASSERT_EQ(kill(idle, SIGKILL), 0);
  ASSERT_TRUE(BecomesTrue([&] { return !IsRunning(idle); }));

  daemon_.Set(Cue::kHold);
  auto waiting = AskLater(daemon_, 2);
  ASSERT_TRUE(daemon_.AwaitOpened(2));
  ASSERT_EQ(kill(daemon_.Workers().back(), SIGTERM), 0);
  daemon_.Set(Cue::kHold, false);
  EXPECT_THAT(waiting.get(), IsSwept());
  EXPECT_EQ(daemon_.status().counters().worker_failures(), 0);
}

TEST_F(WorkerTest, OneThatIsStoppedEveryTimeIsNotReplacedForEver) {
  ASSERT_OK(daemon_.Start());
  daemon_.Set(Cue::kHold);
  auto waiting = AskLater(daemon_, 1);
  for (int attempt = 1; attempt <= 3; ++attempt) {
    ASSERT_TRUE(daemon_.AwaitOpened(attempt));
    ASSERT_EQ(kill(daemon_.Workers().back(), SIGTERM), 0);
  }
  EXPECT_THAT(waiting.get(), Misses(v1::MISS_REASON_BACKING_OFF, "told to"));
}

TEST_F(WorkerTest, EvenAStuckOneDoesNotOutliveItsDaemon) {
  ASSERT_OK(daemon_.Start());
  daemon_.Set(Cue::kHold);
  Ask(daemon_, 1, "on_miss: ON_MISS_BACKGROUND");
  ASSERT_TRUE(daemon_.AwaitOpened(1));
  daemon_.Stop(SIGKILL);
  EXPECT_TRUE(
      BecomesTrue([&] { return !IsRunning(daemon_.Workers().back()); }));
}

TEST_F(WorkerTest, ItSeesOneGpuAndNothingThatWouldChangeCudnn) {
  daemon_.environment = {{"CUDA_VISIBLE_DEVICES", "3,4"},
                         {"LD_PRELOAD", ""},
                         {"NVIDIA_TF32_OVERRIDE", "0"},
                         {"CUDNN_LOGLEVEL_DBG", "3"},
                         {"CUDNN_ERRATA_JSON_FILE", "errata.json"}};
  ASSERT_OK(daemon_.Start({"--worker-idle", "3600"}));
  Ask(daemon_, 1, kWait);
  EXPECT_THAT(
      FileBytes(absl::StrCat("/proc/", daemon_.Workers().back(), "/environ")),
      AllOf(HasSubstr("CUDA_VISIBLE_DEVICES=GPU-scripted"),
            Not(HasSubstr("LD_PRELOAD=")), Not(HasSubstr("TF32_OVERRIDE")),
            Not(HasSubstr("CUDNN_LOG")), Not(HasSubstr("CUDNN_ERRATA"))));
}

TEST_F(WorkerTest, ItFindsNoMpsServerAndHasNoneOfItsLimits) {
  for (const bool configured : {false, true}) {
    DaemonProcess daemon;
    if (configured) {
      daemon.environment = {{"CUDA_MPS_PIPE_DIRECTORY", daemon.path()},
                            {"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "50"}};
    }
    ASSERT_OK(daemon.Start({"--worker-idle", "3600"}));
    Ask(daemon, 1, kWait);
    EXPECT_THAT(
        FileBytes(absl::StrCat("/proc/", daemon.Workers().back(), "/environ")),
        AllOf(HasSubstr("CUDA_MPS_PIPE_DIRECTORY=/proc/no-mps"),
              Not(HasSubstr("THREAD_PERCENTAGE"))));
  }
}

TEST_F(WorkerTest, EachCudnnIsSweptByAWorkerThatHasIt) {
  ASSERT_OK(daemon_.Start({"--cudnn-dir", daemon_.InstallCudnn(91400),
                           "--cudnn-dir", daemon_.InstallCudnn(91900)}));
  EXPECT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  EXPECT_THAT(Ask(daemon_, 1, "caller {cudnn {version {version: 91900}}}"),
              Misses(v1::MISS_REASON_OTHER_CUDNN,
                     "known for cuDNN 9.14.0, not 9.19.0"));
  const int first = daemon_.Workers().back();
  EXPECT_THAT(Ask(daemon_, 1, WaitWithCudnn(91900)), IsSwept());
  EXPECT_FALSE(IsRunning(first));
  EXPECT_THAT(Ask(daemon_, 1, WaitWithCudnn(91400)), IsHit());
  EXPECT_EQ(daemon_.status().entries(), 2);
}

TEST_F(WorkerTest, OnlyAUsersDaemonLoadsAClientsCudnnButBothServeItsEntries) {
  const std::string dir = daemon_.InstallCudnn(91400);
  ASSERT_OK(daemon_.Start({"--user"}));
  EXPECT_THAT(Ask(daemon_, 1, WaitWithCudnn(91500, dir)),
              Errs(kUnusable, "found cuDNN 9.14.0"));
  EXPECT_THAT(Ask(daemon_, 1, WaitWithCudnn(91400, dir)), IsSwept());
  const v1::GetStatusResponse status = daemon_.status();
  ASSERT_EQ(status.cudnns_size(), 2);
  EXPECT_EQ(status.cudnns(1).dir(), dir);
  daemon_.Stop();

  ASSERT_OK(daemon_.Start());
  EXPECT_THAT(Ask(daemon_, 1, WaitWithCudnn(91400, dir)), IsHit());
  EXPECT_THAT(Ask(daemon_, 2, WaitWithCudnn(91400, dir)),
              Misses(v1::MISS_REASON_CUDNN_UNAVAILABLE,
                     "has cuDNN 9.19.0 for CUDA 13, not 9.14.0"));
  EXPECT_THAT(daemon_.Opened(), ElementsAre(1));
}

TEST_F(WorkerTest, ACudnnUpgradedInPlaceIsNeverTakenForTheOldOne) {
  ASSERT_OK(daemon_.Start());
  daemon_.Write("cudnn-91900/libcudnn.so.9", "92000\n");
  EXPECT_THAT(Ask(daemon_, 1, WaitWithCudnn(91900)),
              Errs(kUnusable, "found cuDNN 9.20.0"));
  EXPECT_THAT(Ask(daemon_, 1, WaitWithCudnn(92000)), IsSwept());
  ASSERT_OK(daemon_.Restart());
  EXPECT_THAT(Ask(daemon_, 1), IsHit());
}

TEST_F(WorkerTest, WithNoUsableCudnnTheDaemonStartsAndSaysSo) {
  std::filesystem::create_directory(daemon_ / "broken");
  daemon_.Write("broken/libcudnn.so.9", "garbage");
  for (const char* dir : {"absent", "broken"}) {
    ASSERT_OK(daemon_.Start({"--cudnn-dir", daemon_ / dir}));
    const v1::GetStatusResponse status = daemon_.status();
    EXPECT_EQ(status.device().name(), kScriptedGpuName);
    EXPECT_THAT(status.cudnns(), IsEmpty());
    EXPECT_THAT(status.warnings(), ElementsAre(HasSubstr(dir)));
    EXPECT_THAT(Ask(daemon_, 1, kWait),
                Misses(v1::MISS_REASON_CUDNN_UNAVAILABLE, "has no cuDNN"));
    daemon_.Stop();
  }
}

TEST_F(WorkerTest, WhatOneDaemonRecordsAnotherReplays) {
  const std::string file = daemon_ / "gpu.replay";
  ASSERT_OK(daemon_.Start({"--record", file}));
  ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());

  DaemonProcess replay;
  ASSERT_OK(replay.Start({"--device", "replay:" + file}));
  const v1::GetStatusResponse status = replay.status();
  EXPECT_EQ(status.replay_file(), file);
  EXPECT_EQ(status.counters().worker_starts(), 0);
  EXPECT_THAT(Ask(replay, 1, kWait), IsSwept());
  EXPECT_THAT(Ask(replay, 2, kWait),
              Errs(absl::StatusCode::kNotFound, "record"));
}

}  // namespace
}  // namespace tunerd
