#include "base/proto_time.h"
#include "tests/tuner/sweep_fixture.h"

namespace tunerd {
namespace {

class TroubledSweep : public SweepFixture {};

TEST_F(TroubledSweep, StoresEachFaultWithItsCauseAndNeverTriesThatKernelAgain) {
  for (const auto& [fault, cause] :
       {std::pair(Fault::kWrongResult, v1::Failure::CAUSE_WRONG_RESULT),
        std::pair(Fault::kNotRepeatable, v1::Failure::CAUSE_NOT_REPEATABLE),
        std::pair(Fault::kCrash, v1::Failure::CAUSE_CRASH),
        std::pair(Fault::kCrashWhenTimed, v1::Failure::CAUSE_CRASH),
        std::pair(Fault::kHang, v1::Failure::CAUSE_HANG)}) {
    gpu_ = FakeGpu();
    options_.incumbent.reset();
    AddEngine(104);
    AddEngine(100).fault = fault;
    AddEngine(200);
    options_.incumbent = SweepEntry();
    const int runs = gpu_.Runs(EngineChoice(1));
    for (const v1::Entry& entry : {*options_.incumbent, SweepEntry()}) {
      EXPECT_EQ(Pick(entry), "e0") << cause;
      ASSERT_EQ(entry.failures_size(), 1) << cause;
      EXPECT_EQ(entry.failures(0).cause(), cause);
      EXPECT_THAT(entry.failures(0).choice(), EqualsProto(EngineChoice(1)));
    }
    EXPECT_EQ(gpu_.Runs(EngineChoice(1)), runs) << cause;
  }
}

TEST_F(TroubledSweep, AWorkerThatIsKilledOrStoppedOnceCostsNoKernel) {
  AddEngine(200);
  AddEngine(100);
  FakeGpu undisturbed = gpu_;
  ASSERT_OK(Sweep(undisturbed, key_, options_));
  const FakeGpu fresh = gpu_;
  for (size_t at = 1; at <= undisturbed.steps.size(); ++at) {
    for (const absl::Status& loss : {absl::AbortedError("SIGKILL"),
                                     absl::DeadlineExceededError("SIGSTOP")}) {
      // The first step's time-out is the whole sweep's.
      if (at == 1 && absl::IsDeadlineExceeded(loss)) continue;
      gpu_ = fresh;
      gpu_.before_step = [&](const worker::Step&) {
        return gpu_.steps.size() == at ? loss : absl::OkStatus();
      };
      const v1::Entry entry = SweepEntry();
      EXPECT_EQ(Pick(entry), "e1") << loss << " at step " << at;
      EXPECT_EQ(entry.failures_size(), 0) << loss << " at step " << at;
    }
  }
}

TEST_F(TroubledSweep, AKernelWhoseWorkerIsKilledTwiceIsBanned) {
  AddEngine(200);
  AddEngine(100);
  gpu_.before_step = [](const worker::Step& step) {
    return step.run().engine().index() == 1 ? absl::AbortedError("SIGKILL")
                                            : absl::OkStatus();
  };
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Pick(entry), "e0");
  ASSERT_EQ(entry.failures_size(), 1);
  EXPECT_EQ(entry.failures(0).cause(), v1::Failure::CAUSE_CRASH);
}

TEST_F(TroubledSweep, UnderContentionIsProvisionalAndATimeOutBansNothing) {
  AddEngine(100).fault = Fault::kHang;
  AddEngine(200);
  gpu_.disturbed = true;
  options_.incumbent = SweepEntry();
  EXPECT_EQ(options_.incumbent->provisional(), v1::PROVISIONAL_CONTENTION);

  gpu_.disturbed = false;
  gpu_.kernels[0].fault = Fault::kNone;
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Pick(entry), "e0");
  EXPECT_EQ(entry.provisional(), v1::PROVISIONAL_UNSPECIFIED);
}

TEST_F(TroubledSweep, DoesNotReplaceASoundEntryFromWorseConditions) {
  AddEngine(100).workspace_bytes = uint64_t{8} << 30;
  AddEngine(200);
  options_.incumbent = SweepEntry();
  gpu_.disturbed = true;
  EXPECT_THAT(Sweep(gpu_, key_, options_),
              Fails(absl::StatusCode::kUnavailable, "stays as it is"));
  gpu_.disturbed = false;
  gpu_.free_bytes = uint64_t{4} << 30;
  EXPECT_THAT(Sweep(gpu_, key_, options_),
              Fails(absl::StatusCode::kResourceExhausted, "stays as it is"));
}

TEST_F(TroubledSweep, KeepsAnEntryWhoseKernelFailsInAWayThatMayPass) {
  AddEngine(100);
  AddEngine(200);
  options_.incumbent = SweepEntry();
  gpu_.kernels[0].fault = Fault::kError;
  EXPECT_THAT(Sweep(gpu_, key_, options_),
              Fails(absl::StatusCode::kInternal, "EXECUTION_FAILED"));
}

TEST_F(TroubledSweep, OneSlowRunUnseatsNeitherTheHeuristicNorTheStoredWinner) {
  for (const bool stored : {false, true}) {
    for (const v1::Effort effort : {v1::EFFORT_QUICK, v1::EFFORT_DEEP}) {
      for (const int slow_run : {1, 2, 3}) {
        gpu_ = FakeGpu();
        options_ = {.effort = effort};
        AddEngine(stored ? 1160 : 1000);
        AddEngine(stored ? 1000 : 1160);
        FakeGpu earlier = gpu_;
        if (stored) options_.incumbent = Sweep(earlier, key_, options_)->entry;
        gpu_.kernels[stored ? 1 : 0].slow_run = slow_run;
        EXPECT_EQ(Pick(SweepEntry()), stored ? "e1" : "e0")
            << effort << " " << slow_run;
      }
    }
  }
}

TEST_F(TroubledSweep, RemembersACrashAlthoughTheSweepIsDiscarded) {
  std::vector<v1::Failure> unstored;
  options_.unstored_failures = &unstored;
  AddEngine(100);
  options_.incumbent = SweepEntry();
  AddEngine(50).fault = Fault::kCrash;
  gpu_.disturbed = true;
  for (int i = 0; i < 2; ++i) EXPECT_FALSE(Sweep(gpu_, key_, options_).ok());
  gpu_.disturbed = false;
  EXPECT_EQ(SweepEntry().failures_size(), 1);
  EXPECT_EQ(gpu_.Runs(EngineChoice(1)), 1);
  EXPECT_TRUE(unstored.empty());
}

TEST_F(TroubledSweep, IsNoLongerDeepOnceTheDeepWinnerIsDenied) {
  AddEngine(100);
  AddEngine(200);
  options_.incumbent = Sweep(gpu_, key_, {.effort = v1::EFFORT_DEEP})->entry;
  EXPECT_GE(options_.incumbent->ranking(0).timing().samples(), 3);
  EXPECT_EQ(SweepEntry().effort(), v1::EFFORT_DEEP);
  options_.denials = {
      Parse<v1::Denial>("api: API_GRAPH pass: PASS_FWD kernel: 0")};
  EXPECT_EQ(SweepEntry().effort(), v1::EFFORT_QUICK);
}

TEST_F(TroubledSweep, IsProvisionalOnlyIfAnEmptierGpuWouldFitWhatWasLeftOut) {
  AddEngine(100).workspace_bytes = uint64_t{8} << 30;
  AddEngine(200);
  gpu_.free_bytes = uint64_t{4} << 30;
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Pick(entry), "e1");
  EXPECT_EQ(entry.provisional(), v1::PROVISIONAL_MEMORY);
  EXPECT_FALSE(entry.baseline().has_timing());

  gpu_.kernels[0].workspace_bytes = uint64_t{800} << 30;
  EXPECT_EQ(SweepEntry().provisional(), v1::PROVISIONAL_UNSPECIFIED);
}

TEST_F(TroubledSweep, UsesTheFreeMemoryLessTheReserveTimesTheFraction) {
  AddEngine(100);
  gpu_.free_bytes = 5'000'000;
  options_.reserve_bytes = 1'000'000;
  options_.memory_fraction = 0.5;
  EXPECT_EQ(SweepEntry().memory_limit_bytes(), 2'000'000);
  options_.reserve_bytes = 4'900'000;
  EXPECT_THAT(Sweep(gpu_, key_, options_),
              Fails(absl::StatusCode::kResourceExhausted, "do not fit"));
}

TEST_F(TroubledSweep, EndsWithinItsDeadlineWithWhatItHasVerified) {
  for (int i = 0; i < 30; ++i) AddEngine(8e6 - i * 1e5);
  const v1::Entry entry = SweepEntry();
  EXPECT_LE(FromProto(entry.sweep_time()),
            options_.deadline + absl::Milliseconds(1));
  EXPECT_EQ(entry.provisional(), v1::PROVISIONAL_DEADLINE);
  ASSERT_GT(entry.ranking_size(), 0);
  EXPECT_TRUE(entry.ranking(0).has_check());
  EXPECT_EQ(entry.failures_size(), 0);
}

TEST_F(TroubledSweep, SaysWhyIfCudnnHasNoKernel) {
  AddEngine(100).fault = Fault::kRefused;
  EXPECT_THAT(Sweep(gpu_, key_, options_),
              Fails(absl::StatusCode::kUnimplemented, "NOT_SUPPORTED"));
  EXPECT_FALSE(gpu_.is_open());
}

TEST_F(TroubledSweep, BlamesTheGpuAndNotTheKernelsIfAllOfThemCrash) {
  for (int i = 0; i < 12; ++i) AddEngine(100).fault = Fault::kCrash;
  EXPECT_THAT(Sweep(gpu_, key_, options_),
              Fails(absl::StatusCode::kAborted, "illegal address"));
}

}  // namespace
}  // namespace tunerd
