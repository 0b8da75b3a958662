#include "client/resolver/layer_cache.h"

#include <memory>

#include "conv/decision.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

class LayerCaching : public testing::Test {
 protected:
  static InputSize Batch(int batch) {
    return InputSize::Of(SampleProblem(batch));
  }

  void KeepNearest(int asked, int tuned, bool only = false) {
    auto decision = Parse<v1::Decision>("outcome: OUTCOME_NEAREST");
    *decision.mutable_tuned_problem() = SampleProblem(tuned);
    decision.set_only_tuned_size(only);
    cache_.Keep("layer", Batch(asked), std::make_shared<v1::Decision>(decision),
                now_);
  }
  void KeepMiss(int asked, const std::string& layer = "layer") {
    cache_.Keep(layer, Batch(asked),
                std::make_shared<v1::Decision>(
                    MissDecision(v1::MISS_REASON_UNKNOWN, "")),
                now_);
  }

  // The batch that answers, kMiss or kAsk.
  static constexpr int kMiss = 0;
  static constexpr int kAsk = -1;
  int64_t Find(int batch) {
    const SharedDecision found = cache_.Find("layer", Batch(batch), now_);
    if (found == nullptr) return kAsk;
    return IsNearest(*found) ? found->tuned_problem().x().dims(0) : kMiss;
  }

  LayerCache cache_;
  absl::Time now_ = absl::UnixEpoch();
};

TEST_F(LayerCaching, AnswersOnlyForSizesThatCannotHaveAnEntry) {
  KeepNearest(100, 128);
  for (const int batch : {79, 100, 127}) EXPECT_EQ(Find(batch), 128);
  for (const int batch : {78, 128, 129}) EXPECT_EQ(Find(batch), kAsk);
  EXPECT_EQ(cache_.Find("other", Batch(100), now_), nullptr);
}

TEST_F(LayerCaching, OneAnswerFromTheOnlyTunedSizeServesAllSizesNearIt) {
  KeepNearest(137, 128, /*only=*/true);
  for (const int batch : {64, 127, 129, 256}) EXPECT_EQ(Find(batch), 128);
  for (const int batch : {63, 128, 257}) EXPECT_EQ(Find(batch), kAsk);
}

TEST_F(LayerCaching, CarriesNoAnswerFurtherThanTheDaemonWould) {
  KeepNearest(70, 128);
  EXPECT_EQ(Find(64), 128);
  EXPECT_EQ(Find(63), kAsk);
}

TEST_F(LayerCaching, PrefersTheNearestAnswerAndAnyAnswerToAMiss) {
  KeepMiss(60);
  EXPECT_EQ(Find(100), kMiss);
  EXPECT_EQ(Find(120), kAsk);
  KeepNearest(120, 128);
  KeepNearest(140, 200);
  EXPECT_EQ(Find(119), 128);
}

TEST_F(LayerCaching, ForgetsOneLayerWhenTold) {
  KeepNearest(137, 128, /*only=*/true);
  KeepMiss(8, "other");
  cache_.Forget("layer");
  EXPECT_EQ(Find(137), kAsk);
  EXPECT_NE(cache_.Find("other", Batch(8), now_), nullptr);
}

TEST_F(LayerCaching, ForgetsWithTimeAndAtItsBound) {
  KeepMiss(8);
  now_ += LayerCache::kLifetime;
  EXPECT_EQ(Find(8), kAsk);
  KeepMiss(8);
  for (size_t i = 1; i < LayerCache::kMaxAnswers; ++i) KeepMiss(8, "other");
  EXPECT_EQ(Find(8), kMiss);
  KeepMiss(8, "other");
  EXPECT_EQ(Find(8), kAsk);
}

}  // namespace
}  // namespace tunerd
