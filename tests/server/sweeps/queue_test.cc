#include "server/sweeps/queue.h"

#include "conv/decision.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr auto kWaiting = SweepQueue::kWaiting;
constexpr auto kTune = SweepQueue::kTune;
constexpr auto kBackground = SweepQueue::kBackground;

class QueueTest : public testing::Test {
 protected:
  static SweepRequest Deep() {
    return {.effort = v1::EFFORT_DEEP, .budget = absl::Seconds(2)};
  }

  // Gives the ticket, or 0 if it is refused.
  SweepQueue::TicketId Add(int batch, SweepQueue::Priority priority,
                           uid_t user = 0, const SweepRequest& request = {},
                           uint64_t caller_id = 0) {
    v1::Key key;
    *key.mutable_problem() = SampleProblem(batch);
    const auto submitted = queue_.Submit(
        key, {.request = request,
              .priority = priority,
              .caller = {user, caller_id},
              .on_end = [this, batch](const v1::Key&, const SweepOutcome&) {
                ended_.push_back(batch);
              }});
    const auto* id = std::get_if<SweepQueue::TicketId>(&submitted);
    return id != nullptr ? *id : 0;
  }

  // Gives the next job's batch size, or 0 if there is none.
  int Take() {
    const auto job = queue_.Next(absl::ZeroDuration());
    return job ? static_cast<int>(job->key.problem().x().dims(0)) : 0;
  }

  // With an entry measured at the epoch.
  void Finish() { queue_.Finish(KeyState{.entry = v1::Entry()}); }

  std::vector<int> SweepAll() {
    std::vector<int> order;
    for (int batch = Take(); batch != 0; batch = Take()) {
      order.push_back(batch);
      Finish();
    }
    return order;
  }

  FakeClock clock_;
  bool interrupted_ = false;
  SweepQueue queue_{8, [this] { interrupted_ = true; }, clock_};
  std::vector<int> ended_;
};

TEST_F(QueueTest, WaitingClientsGoBeforeTuneAndTuneBeforeBackground) {
  Add(1, kBackground);
  Add(2, kTune);
  Add(3, kWaiting);
  EXPECT_THAT(SweepAll(), ElementsAre(3, 2, 1));
  EXPECT_EQ(queue_.depth(), 0);
}

TEST_F(QueueTest, UsersTakeTurns) {
  for (const int batch : {1, 2, 3}) Add(batch, kWaiting, 1);
  ASSERT_EQ(Take(), 1);
  for (const int batch : {11, 12}) Add(batch, kWaiting, 2);
  Finish();
  EXPECT_THAT(SweepAll(), ElementsAre(11, 2, 12, 3));
}

TEST_F(QueueTest, AUserGetsOneShareAndOneTurnHoweverManyIdsItUses) {
  for (int batch = 1; batch <= 20; ++batch) Add(batch, kWaiting, 1, {}, batch);
  EXPECT_EQ(queue_.depth(), 4);
  for (const int batch : {21, 22}) Add(batch, kWaiting, 2);
  EXPECT_THAT(SweepAll(), ElementsAre(1, 21, 2, 22, 3, 4));
}

TEST_F(QueueTest, OneUsersCallersTakeTurns) {
  for (const int batch : {1, 2}) Add(batch, kWaiting, 1, {}, 1);
  for (const int batch : {11, 12}) Add(batch, kWaiting, 1, {}, 2);
  EXPECT_THAT(SweepAll(), ElementsAre(1, 11, 2, 12));
}

TEST_F(QueueTest, OneSweepSettlesEveryTicketOfItsKey) {
  Add(1, kWaiting, 1);
  Add(1, kBackground, 2);
  ASSERT_EQ(Take(), 1);
  Add(1, kTune, 3);
  EXPECT_EQ(queue_.depth(), 1);
  EXPECT_FALSE(queue_.OthersWait());
  Finish();
  EXPECT_THAT(ended_, ElementsAre(1, 1, 1));
  EXPECT_EQ(Take(), 0);
}

TEST_F(QueueTest, AQuickWaiterDoesNotWaitForItsKeysDeepSweep) {
  Add(1, kTune, 1, Deep());
  Add(2, kTune, 1, Deep());
  Add(2, kWaiting, 2);
  const auto job = queue_.Next(absl::ZeroDuration());
  ASSERT_TRUE(job);
  EXPECT_EQ(job->request.effort, v1::EFFORT_QUICK);
  Finish();
  EXPECT_THAT(ended_, ElementsAre(2));
  EXPECT_THAT(SweepAll(), ElementsAre(1, 2));
}

TEST_F(QueueTest, ATicketIsNotSettledByTheEntryThatItWantsReplaced) {
  Add(1, kWaiting);
  Add(1, kTune, 0, {.replaces = absl::UnixEpoch()});
  EXPECT_THAT(SweepAll(), ElementsAre(1, 1));
}

TEST_F(QueueTest, AFloodLeavesRoomForOthersAndForKeysAlreadyQueued) {
  for (int batch = 1; batch <= 20; ++batch) Add(batch, kWaiting, 1);
  EXPECT_EQ(queue_.depth(), 4);
  EXPECT_NE(Add(21, kWaiting, 2), 0);
  EXPECT_NE(Add(21, kWaiting, 1), 0);
  for (int caller = 30; caller < 50; ++caller) Add(caller, kWaiting, caller);
  EXPECT_EQ(queue_.depth(), 8);
}

TEST_F(QueueTest, BackgroundWorkNeverTakesMoreThanHalf) {
  for (int caller = 1; caller <= 20; ++caller) Add(caller, kBackground, caller);
  EXPECT_EQ(queue_.depth(), 4);
  const SweepQueue::TicketId waiting = Add(21, kWaiting, 1);
  ASSERT_NE(waiting, 0);
  queue_.Demote(waiting);
  EXPECT_EQ(queue_.depth(), 4);
}

TEST_F(QueueTest, OtherKeysGoOnWhileOneIsDeferred) {
  Add(1, kWaiting);
  Add(2, kWaiting);
  ASSERT_EQ(Take(), 1);
  queue_.Defer(absl::Seconds(1));
  EXPECT_THAT(SweepAll(), ElementsAre(2));
  clock_.Advance(absl::Seconds(1));
  EXPECT_THAT(SweepAll(), ElementsAre(1));
}

TEST_F(QueueTest, DeferredBackgroundWorkHoldsUpNoClient) {
  Add(1, kBackground);
  Add(2, kBackground);
  ASSERT_EQ(Take(), 1);
  queue_.DeferBackground(absl::Seconds(1));
  Add(2, kWaiting);
  EXPECT_THAT(SweepAll(), ElementsAre(2));
  clock_.Advance(absl::Seconds(1));
  EXPECT_THAT(SweepAll(), ElementsAre(1));
}

TEST_F(QueueTest, AClientInterruptsBackgroundWorkOnAnotherKey) {
  Add(1, kBackground);
  ASSERT_EQ(Take(), 1);
  EXPECT_FALSE(interrupted_);
  Add(2, kWaiting);
  EXPECT_TRUE(interrupted_);
}

TEST_F(QueueTest, BackgroundWorkThatAClientJoinsDoesNotYieldToIt) {
  Add(1, kBackground);
  ASSERT_EQ(Take(), 1);
  const SweepQueue::TicketId waiting = Add(1, kWaiting);
  queue_.Yield();
  EXPECT_FALSE(interrupted_);
  queue_.Cancel(waiting);
  queue_.Yield();
  EXPECT_TRUE(interrupted_);
}

TEST_F(QueueTest, ASweepIsInterruptedWhenItsLastTicketIsCancelled) {
  const SweepQueue::TicketId first = Add(1, kTune, 1);
  const SweepQueue::TicketId second = Add(1, kTune, 2);
  ASSERT_EQ(Take(), 1);
  queue_.Cancel(first);
  EXPECT_FALSE(interrupted_);
  queue_.Cancel(second);
  EXPECT_TRUE(interrupted_);
  queue_.Defer(absl::ZeroDuration());
  EXPECT_EQ(queue_.depth(), 0);
  EXPECT_THAT(ended_, IsEmpty());
}

TEST_F(QueueTest, ASweepWhoseClientGaveUpRunsToItsEnd) {
  const SweepQueue::TicketId waiting = Add(1, kWaiting);
  ASSERT_EQ(Take(), 1);
  queue_.Demote(waiting);
  Add(2, kWaiting);
  EXPECT_FALSE(interrupted_);
}

TEST_F(QueueTest, RefusingEndsEveryTicketAndAdmitsNoneUntilReopened) {
  Add(1, kWaiting);
  Add(2, kTune);
  ASSERT_EQ(Take(), 1);
  queue_.Refuse(MissDecision(v1::MISS_REASON_DRAINED, "drained"));
  EXPECT_THAT(ended_, ElementsAre(1, 2));
  EXPECT_TRUE(interrupted_);
  queue_.Defer(absl::ZeroDuration());
  EXPECT_FALSE(queue_.Next(absl::InfiniteDuration()));
  EXPECT_EQ(Add(3, kWaiting), 0);
  queue_.Reopen();
  Add(3, kWaiting);
  EXPECT_THAT(SweepAll(), ElementsAre(3));
}

TEST_F(QueueTest, TuneGetsATurnAfterEveryFewWaitingSweeps) {
  Add(11, kTune);
  Add(12, kTune);
  for (int batch = 1; batch <= 6; ++batch) Add(batch, kWaiting, batch);
  EXPECT_THAT(SweepAll(), ElementsAre(1, 2, 3, 4, 11, 5, 6, 12));
}

TEST_F(QueueTest, AShortDeepTuneIsNotInterrupted) {
  Add(1, kTune, 0, Deep());
  ASSERT_EQ(Take(), 1);
  Add(2, kWaiting);
  EXPECT_FALSE(interrupted_);
}

TEST_F(QueueTest, ALongTuneGivesWayToClientsForAsLongAsItsBudget) {
  const SweepRequest hour = {.effort = v1::EFFORT_DEEP,
                             .budget = absl::Hours(1)};
  Add(11, kTune, 0, hour);
  Add(12, kTune, 0, hour);
  ASSERT_EQ(Take(), 11);
  for (int batch = 1; batch <= 6; ++batch) Add(batch, kWaiting, batch);
  EXPECT_TRUE(std::exchange(interrupted_, false));
  queue_.Defer(absl::ZeroDuration());
  for (int batch = 1; batch <= 5; ++batch) {
    ASSERT_EQ(Take(), batch);
    Finish();
  }
  clock_.Advance(absl::Hours(1));
  ASSERT_EQ(Take(), 11);
  Add(7, kWaiting, 7);
  EXPECT_FALSE(interrupted_);
  Finish();
  ASSERT_EQ(Take(), 6);
  Finish();
  ASSERT_EQ(Take(), 7);
  Finish();
  ASSERT_EQ(Take(), 12);
  Add(12, kWaiting);
  EXPECT_TRUE(interrupted_) << "each case has its own patience";
}

}  // namespace
}  // namespace tunerd
