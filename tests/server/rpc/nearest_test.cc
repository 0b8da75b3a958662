// Answers from the nearest size, from a real daemon.

#include <cstdint>
#include <cstdlib>
#include <future>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cache/cache.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;

constexpr char kNearest[] = "want_nearest: true";
constexpr char kNearestOrWait[] = "want_nearest: true on_miss: ON_MISS_WAIT";

// A sanitizer holds on to freed memory.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

MATCHER_P2(PicksFromBatch, batch, engine, "") {
  return ExplainMatchResult(Picks(v1::OUTCOME_NEAREST, engine), arg,
                            result_listener) &&
         arg.tuned_problem().x().dims(0) == batch;
}

class NearestTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(daemon_.Start());
    ASSERT_THAT(Ask(daemon_, 8, kWait), IsSwept());
  }

  DaemonProcess daemon_;
};

TEST_F(NearestTest, ACallerWhoAsksIsAnsweredAtOnceAndNothingIsSwept) {
  for (const char* on_miss : {"SKIP", "WAIT", "BACKGROUND"}) {
    const v1::Decision decision =
        Ask(daemon_, 9, absl::StrCat(kNearest, " on_miss: ON_MISS_", on_miss));
    EXPECT_THAT(decision, PicksFromBatch(8, 2));
    EXPECT_FALSE(decision.due_for_sweep());
    EXPECT_EQ(daemon_.status().queue_depth(), 0);
  }
  EXPECT_THAT(daemon_.Opened(), ElementsAre(8));
  EXPECT_THAT(Ask(daemon_, 8, kNearest), IsHit());
}

TEST_F(NearestTest, TheAnswerSaysIfTheLayerHasNoOtherTunedSize) {
  EXPECT_TRUE(Ask(daemon_, 9, kNearest).only_tuned_size());
  ASSERT_THAT(Ask(daemon_, 17, kWait), IsSwept());
  EXPECT_FALSE(Ask(daemon_, 9, kNearest).only_tuned_size());
}

TEST_F(NearestTest, OtherCallersMissOrGetTheExactSizeSwept) {
  EXPECT_THAT(Ask(daemon_, 9), Misses(v1::MISS_REASON_UNKNOWN, ""));
  EXPECT_THAT(Ask(daemon_, 9, kWait), IsSwept());
  EXPECT_THAT(TuneOne(daemon_, 10), IsSwept());
}

TEST_F(NearestTest, ASizeBeyondTheBoundIsSwept) {
  EXPECT_THAT(Ask(daemon_, 17, kNearest), Misses(v1::MISS_REASON_UNKNOWN, ""));
  EXPECT_THAT(Ask(daemon_, 17, kNearestOrWait), IsSwept());
}

TEST_F(NearestTest, QueuedSizesAreAnsweredByTheSweepOfTheFirst) {
  ASSERT_OK_AND_ASSIGN(const auto response,
                       daemon_.connection().Decide(
                           DecideOn({40, 41, 42}, kNearestOrWait), kPatience));
  EXPECT_THAT(
      response.decisions(),
      ElementsAre(IsSwept(), PicksFromBatch(40, 2), PicksFromBatch(40, 2)));
  EXPECT_THAT(daemon_.Opened(), ElementsAre(8, 40));
}

TEST_F(NearestTest, CountlessSizesOfALayerLeaveTheCacheAndMemoryBounded) {
  const int sizes =
      std::getenv("TUNERD_LONG_TESTS") != nullptr ? 100'000 : 5000;
  std::vector<int> batches(100);
  int64_t early_bytes = 0;
  for (int first = 1; first < sizes; first += 100) {
    std::iota(batches.begin(), batches.end(), first);
    ASSERT_OK_AND_ASSIGN(const auto response,
                         daemon_.connection().Decide(
                             DecideOn(batches, kNearestOrWait), kPatience));
    for (const v1::Decision& decision : response.decisions()) {
      ASSERT_TRUE(decision.has_pick()) << decision.message();
    }
    if (first < 1000) early_bytes = MemoryOf(daemon_, "VmHWM");
  }
  // One for each doubling, and one past 2^31 bytes of y.
  EXPECT_LE(daemon_.status().entries(), 18);
  if (!kSanitized) {
    EXPECT_LT(MemoryOf(daemon_, "VmHWM") - early_bytes, 8 << 20);
  }
}

TEST_F(NearestTest, ACallerWhoWantsTheExactSizeIsNotEndedByAnothersAnswer) {
  daemon_.Set(Cue::kHold);
  auto first = AskLater(daemon_, 40);
  ASSERT_TRUE(daemon_.AwaitOpened(2));
  auto easy = AskLater(daemon_, 41, kNearestOrWait);
  ASSERT_TRUE(AwaitQueueDepth(daemon_, 2));
  // Size 42 shows when the call has been queued.
  auto exact = std::async(std::launch::async, [&] {
    return daemon_.connection().Decide(DecideOn({41, 42}, kWait), kPatience);
  });
  ASSERT_TRUE(AwaitQueueDepth(daemon_, 3));
  daemon_.Set(Cue::kHold, false);
  EXPECT_THAT(easy.get(), PicksFromBatch(40, 2));
  ASSERT_OK_AND_ASSIGN(const auto response, exact.get());
  EXPECT_THAT(response.decisions(), ElementsAre(IsSwept(), IsSwept()));
}

TEST_F(NearestTest, DenialsAndConstraintsHoldButAPinDoesNotCarry) {
  auto pin = Parse<v1::SetPinRequest>("choice {engine {index: 0}}");
  *pin.mutable_problem() = SampleProblem(8);
  ASSERT_OK(daemon_.connection().SetPin(pin, kPatience));
  EXPECT_THAT(
      Ask(daemon_, 9, "want_nearest: true constraints {deterministic: true}"),
      PicksFromBatch(8, 1));
  DenyEngine(daemon_, 2);
  EXPECT_THAT(Ask(daemon_, 9, kNearest), PicksFromBatch(8, 1));
}

TEST_F(NearestTest, AnEngineThatFailedAtAnotherSizeIsNotCarried) {
  daemon_.Set(Cue::kAllWrong);
  ASSERT_THAT(Ask(daemon_, 100, kWait), Misses(v1::MISS_REASON_NO_FIT, ""));
  EXPECT_THAT(Ask(daemon_, 9, kNearest), Misses(v1::MISS_REASON_UNKNOWN, ""));
  EXPECT_THAT(Ask(daemon_, 8, kNearest), IsHit());
}

TEST_F(NearestTest, ARewriteCarriesOnlyIfItsRecipeApplies) {
  v1::Entry entry = StoredEntry(daemon_, 8);
  // The problem has one group, so the first recipe does not apply.
  for (const int merge : {2, 1}) {
    *entry.add_rewrites() = Parse<v1::Candidate>(absl::StrCat(
        "choice {rewrite {recipe {axes {} axes {} layout: LAYOUT_NHWC "
        "x_multiple: 4 y_multiple: 4 merge: ",
        merge,
        "} engine {index: 5}} compute_type: DATA_TYPE_F32} "
        "timing {time_us: 10 samples: 9}"));
  }
  ASSERT_OK_AND_ASSIGN(
      const auto cache,
      Cache::Open(daemon_.db(), {.access = Cache::Access::kWrite}));
  ASSERT_OK(cache->Put(entry, {}));
  EXPECT_THAT(
      Ask(daemon_, 9, "want_nearest: true want_rewrites: true").rewrite(),
      EqualsProto(entry.rewrites(1)));
  EXPECT_FALSE(Ask(daemon_, 9, kNearest).has_rewrite());
  // The rewrite that stayed behind might suit another size.
  EXPECT_FALSE(Ask(daemon_, 9, kNearest).only_tuned_size());
}

}  // namespace
}  // namespace tunerd
