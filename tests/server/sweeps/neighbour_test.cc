// How the daemon shares its GPU. The daemon runs in this process, so that a
// test can say what NVML shows; its worker is real.

#include <algorithm>
#include <atomic>

#include "absl/synchronization/notification.h"
#include "server/daemon.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;

class NeighbourTest : public testing::Test {
 protected:
  struct Answer : PendingCall::Listener {
    void Begun(int) override {}
    void Decided(int, v1::Decision made) override { decision = made; }
    void Finished() override { finished.Notify(); }

    v1::Decision decision;
    absl::Notification finished;
  };

  void Start(bool deepen = false) {
    machine_.Set(kScriptVariable, stage_.path());
    ServedDevice device{.uuid = kScriptedUuid};
    device.activity = [this] {
      GpuActivity activity{.free_bytes = free_bytes_, .exclusive = exclusive_};
      if (neighbour_) activity.pids->push_back(1);
      // As in a container, not by the number that the daemon knows.
      const std::vector<int> workers = stage_.Workers();
      if (std::ranges::any_of(workers, IsRunning)) activity.pids->push_back(2);
      if (in_container_) {
        activity.allocated_bytes = (activity.pids->size() + (outsider_ ? 1 : 0))
                                   << 29;
      }
      if (hidden_) activity.pids.reset();
      ++readings_;
      return activity;
    };
    ASSERT_OK_AND_ASSIGN(
        daemon_, Daemon::Create({.db = stage_ / "cache.db",
                                 .socket = stage_ / "tunerd.sock",
                                 .cudnn_dirs = {stage_.InstallCudnn(91900)},
                                 .deepen = deepen,
                                 .worker = Stage::Worker(),
                                 .worker_idle = absl::Hours(1)},
                                device));
    daemon_->Start();
  }

  static v1::Decision Await(
      const absl::StatusOr<std::shared_ptr<PendingCall>>& wait,
      const v1::DecideResponse& response) {
    if (wait.value() == nullptr) return response.decisions(0);
    Answer answer;
    (*wait)->Start(answer);
    answer.finished.WaitForNotification();
    return answer.decision;
  }

  v1::Decision Decide(int batch, const std::string& rest = "") {
    v1::DecideResponse response;
    return Await(
        daemon_->tuner_handler().Decide(0, DecideOn({batch}, rest), response),
        response);
  }

  v1::Decision Tune(int batch) {
    v1::DecideResponse response;
    return Await(daemon_->tuner_handler().Tune(0, TuneOn({batch}), response),
                 response);
  }

  // Waits until the daemon has acted on a new look at the GPU.
  bool AwaitLook() {
    const int before = readings_;
    return BecomesTrue([&] { return readings_ >= before + 2; });
  }

  bool AwaitNoWorker() {
    return BecomesTrue([&] {
      return daemon_->status_handler().GetStatus().worker_pid() == 0;
    });
  }

  bool AwaitEmptyQueue() {
    return BecomesTrue([&] { return daemon_->queue_depth() == 0; });
  }

  static constexpr char kLater[] = "on_miss: ON_MISS_BACKGROUND";

  TestMachine machine_;
  Stage stage_;
  std::atomic<bool> neighbour_ = false;
  std::atomic<bool> in_container_ = false;
  std::atomic<bool> outsider_ = false;  // Of another PID namespace.
  std::atomic<bool> hidden_ = false;
  std::atomic<bool> exclusive_ = false;
  std::atomic<uint64_t> free_bytes_ = uint64_t{79} << 30;
  std::atomic<int> readings_ = 0;
  std::unique_ptr<Daemon> daemon_;
};

TEST_F(NeighbourTest, BackgroundWorkWaitsForAFreeGpuAndAClientDoesNot) {
  neighbour_ = true;
  ASSERT_NO_FATAL_FAILURE(Start());
  Decide(1, kLater);
  ASSERT_TRUE(AwaitLook());
  EXPECT_THAT(Decide(2, kWait), IsSwept());
  EXPECT_THAT(stage_.Opened(), ElementsAre(2));

  neighbour_ = false;
  ASSERT_TRUE(AwaitEmptyQueue());
  EXPECT_THAT(Decide(1), IsHit());
  EXPECT_TRUE(AwaitNoWorker()) << "nobody would watch for a neighbour";
}

TEST_F(NeighbourTest, BackgroundWorkAlsoWaitsForAProcessThatNvmlDoesNotList) {
  in_container_ = true;
  outsider_ = true;
  ASSERT_NO_FATAL_FAILURE(Start());
  EXPECT_THAT(Decide(2, kWait), IsSwept());  // Leaves an idle worker.
  Decide(1, kLater);
  ASSERT_TRUE(AwaitLook());
  ASSERT_TRUE(AwaitLook());
  EXPECT_THAT(stage_.Opened(), ElementsAre(2));

  outsider_ = false;
  ASSERT_TRUE(AwaitEmptyQueue());
  EXPECT_THAT(Decide(1), IsHit());
}

TEST_F(NeighbourTest, BackgroundWorkGetsOffMidStepAndIsTakenUpAgain) {
  ASSERT_NO_FATAL_FAILURE(Start());
  stage_.Set(Cue::kHold);
  Decide(1, kLater);
  ASSERT_TRUE(stage_.AwaitOpened(1));
  ASSERT_TRUE(AwaitLook());
  EXPECT_THAT(stage_.Opened(), ElementsAre(1)) << "it fled from its own worker";
  neighbour_ = true;
  ASSERT_TRUE(AwaitNoWorker());
  EXPECT_EQ(daemon_->stats().worker_failures, 0);

  stage_.Set(Cue::kHold, false);
  neighbour_ = false;
  ASSERT_TRUE(AwaitEmptyQueue());
  EXPECT_THAT(Decide(1), IsHit());
}

TEST_F(NeighbourTest, InExclusiveModeThereIsNoBackgroundWorkAndNoIdleWorker) {
  exclusive_ = true;
  ASSERT_NO_FATAL_FAILURE(Start(/*deepen=*/true));
  Decide(1, kLater);
  ASSERT_TRUE(AwaitEmptyQueue());
  EXPECT_THAT(Decide(2, kWait), IsSwept());
  EXPECT_EQ(daemon_->status_handler().GetStatus().worker_pid(), 0);
  ASSERT_TRUE(AwaitLook());
  EXPECT_THAT(stage_.Opened(), ElementsAre(2));
}

TEST_F(NeighbourTest,
       WhereProcessesAreHiddenThereIsAWarningAndNoBackgroundWork) {
  hidden_ = true;
  ASSERT_NO_FATAL_FAILURE(Start(/*deepen=*/true));
  Decide(1, kLater);
  ASSERT_TRUE(AwaitEmptyQueue());
  EXPECT_THAT(Decide(2, kWait), IsSwept());
  ASSERT_TRUE(AwaitLook());
  EXPECT_THAT(stage_.Opened(), ElementsAre(2));
  EXPECT_THAT(daemon_->status_handler().GetStatus().warnings(),
              ElementsAre(testing::HasSubstr("which processes")));
}

TEST_F(NeighbourTest, DeepeningImprovesEachEntryOnceWhenTheGpuIsFree) {
  neighbour_ = true;
  ASSERT_NO_FATAL_FAILURE(Start(/*deepen=*/true));
  ASSERT_THAT(Decide(1, kWait), IsSwept());
  stage_.Set(Cue::kDisturbed);
  ASSERT_EQ(Decide(2, kWait).provisional(), v1::PROVISIONAL_CONTENTION);
  stage_.Set(Cue::kDisturbed, false);
  ASSERT_TRUE(AwaitLook());
  EXPECT_EQ(Decide(1).effort(), v1::EFFORT_QUICK);

  neighbour_ = false;
  ASSERT_TRUE(BecomesTrue([&] {
    return Decide(1).effort() == v1::EFFORT_DEEP &&
           Decide(2).effort() == v1::EFFORT_DEEP;
  }));
  EXPECT_EQ(Decide(2).provisional(), v1::PROVISIONAL_UNSPECIFIED);
  ASSERT_TRUE(AwaitNoWorker());
  EXPECT_THAT(stage_.Opened(), testing::UnorderedElementsAre(1, 2, 1, 2));
}

TEST_F(NeighbourTest, AnEntryShortOfMemoryIsMeasuredAgainOnlyWithMore) {
  ASSERT_NO_FATAL_FAILURE(Start());
  stage_.Set(Cue::kLowMemory);
  free_bytes_ = uint64_t{2} << 30;
  ASSERT_EQ(Tune(1).provisional(), v1::PROVISIONAL_MEMORY);
  ASSERT_EQ(Tune(2).provisional(), v1::PROVISIONAL_MEMORY);
  EXPECT_THAT(Tune(1), Picks(v1::OUTCOME_HIT, 1));

  stage_.Set(Cue::kLowMemory, false);
  free_bytes_ = uint64_t{79} << 30;
  EXPECT_THAT(Tune(2), IsSwept());
  EXPECT_THAT(stage_.Opened(), ElementsAre(1, 2, 2));
}

}  // namespace
}  // namespace tunerd
