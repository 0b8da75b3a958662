// What keeps the daemon from trying too often.

#include "base/proto_time.h"
#include "server/sweeps/backoff.h"
#include "server/sweeps/remeasure_throttle.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

class BackoffTest : public testing::Test {
 protected:
  static SweepQueue::Job JobOf(int batch, const std::string& cudnn = "/a") {
    SweepQueue::Job job{.request = {.cudnn_dir = cudnn}};
    *job.key.mutable_problem() = SampleProblem(batch);
    return job;
  }

  void Crash(int batch, int times = 1) {
    for (int i = 0; i < times; ++i) {
      backoff_.Failed(JobOf(batch), absl::AbortedError("crashed"));
    }
  }

  // Lets the key's pause pass, and returns its length.
  int SecondsPaused(int batch) {
    int seconds = 0;
    for (; backoff_.Check(JobOf(batch)); ++seconds) {
      clock_.Advance(absl::Seconds(1));
    }
    return seconds;
  }

  FakeClock clock_;
  Backoff backoff_{clock_};
};

TEST_F(BackoffTest, ThePauseDoublesUpToABoundAndASuccessEndsIt) {
  Crash(1, 2);
  EXPECT_EQ(SecondsPaused(1), 0);
  Crash(1);
  EXPECT_EQ(SecondsPaused(1), 5);
  Crash(1);
  EXPECT_EQ(SecondsPaused(1), 10);
  Crash(1, 2000);
  EXPECT_EQ(SecondsPaused(1), 300);
  backoff_.Succeeded(JobOf(1));
  Crash(1);
  EXPECT_EQ(SecondsPaused(1), 0);
}

TEST_F(BackoffTest, OneBadLayerPausesNoOtherProblem) {
  for (const int pass : {1, 2, 3}) Crash(pass, 10);
  EXPECT_FALSE(backoff_.Check(JobOf(4)));
}

TEST_F(BackoffTest, FailuresOfManyProblemsPauseTheirCudnnAlone) {
  for (int batch = 1; batch <= 5; ++batch) Crash(batch);
  EXPECT_TRUE(backoff_.Check(JobOf(6)));
  EXPECT_FALSE(backoff_.Check(JobOf(6, "/b")));
}

class RemeasureThrottleTest : public testing::Test {
 protected:
  RemeasureThrottleTest() {
    *entry_.mutable_key()->mutable_problem() = SampleProblem();
    entry_.set_provisional(v1::PROVISIONAL_CONTENTION);
    *entry_.mutable_measured_at() = ToProto(clock_.Now());
  }

  FakeClock clock_;
  RemeasureThrottle throttle_{clock_};
  v1::Entry entry_;
};

TEST_F(RemeasureThrottleTest, AnEntryThatIsNotProvisionalIsNotMeasuredAgain) {
  entry_.clear_provisional();
  EXPECT_FALSE(throttle_.Grant(entry_, /*waiting=*/false));
}

TEST_F(RemeasureThrottleTest, AKeyGetsOneAttemptAMinute) {
  EXPECT_TRUE(throttle_.Grant(entry_, /*waiting=*/false));
  clock_.Advance(absl::Seconds(59));
  EXPECT_FALSE(throttle_.Grant(entry_, /*waiting=*/false));
  clock_.Advance(absl::Seconds(1));
  EXPECT_TRUE(throttle_.Grant(entry_, /*waiting=*/false));
}

TEST_F(RemeasureThrottleTest, AJobDoesNotWaitAgainSoonForASlowSweep) {
  entry_.mutable_sweep_time()->set_seconds(60);
  clock_.Advance(absl::Minutes(19));
  EXPECT_FALSE(throttle_.Grant(entry_, /*waiting=*/true));
  clock_.Advance(absl::Minutes(1));
  EXPECT_TRUE(throttle_.Grant(entry_, /*waiting=*/true));
}

TEST_F(RemeasureThrottleTest, TheMemoryOfAWorkersContextIsNotMoreMemory) {
  const SweepOptions options{.reserve_bytes = 0, .memory_fraction = 1};
  entry_.set_memory_limit_bytes(uint64_t{4096} << 20);
  EXPECT_FALSE(
      HasMoreMemory(entry_, {.free_bytes = uint64_t{4700} << 20}, options));
  EXPECT_TRUE(
      HasMoreMemory(entry_, {.free_bytes = uint64_t{8192} << 20}, options));
}

}  // namespace
}  // namespace tunerd
