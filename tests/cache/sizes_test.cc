// The lookup of a layer's nearest size, and the index behind it.

#include <algorithm>
#include <cstdint>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "conv/choice.h"
#include "conv/key.h"
#include "conv/nearest.h"
#include "tests/cache/cache_fixture.h"

namespace tunerd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// BatchEntry's only kernel fails at this batch size.
v1::Entry FailureAt(int64_t batch) {
  v1::Entry entry = BatchEntry(batch);
  *entry.add_failures()->mutable_choice() = entry.ranking(0).choice();
  entry.mutable_failures(0)->set_cause(v1::Failure::CAUSE_WRONG_RESULT);
  entry.clear_ranking();
  return entry;
}

class SizesTest : public OpenCacheTest {
 protected:
  // The batch size of the entry that has a kernel for `batch`, or 0.
  int64_t TunedBatch(int64_t batch) {
    const absl::StatusOr<KeyState> state =
        cache_->FindOrNearest(BatchKey(batch));
    EXPECT_OK(state);
    if (!state.ok() || !state->nearest || state->nearest->ranking().empty()) {
      return 0;
    }
    return state->nearest->key().problem().x().dims(0);
  }

  // Stores an entry as release 0.1.0 does, which knows nothing of the index.
  void PutAsReleased(const v1::Entry& entry) {
    RunSql(path_,
           absl::StrCat(
               "INSERT INTO entries (problem, gpu, compute_capability, "
               "sm_count, cudnn, cuda_major, layout, api, pass, dtype, "
               "measured_at, effort, entry) VALUES ('",
               ProblemKey(entry.key().problem()),
               "', 'NVIDIA H200', 90, 132, 91900, 13, 'nchw', 'graph', 'fwd', "
               "'f32', 0, 'quick', x'",
               absl::BytesToHexString(entry.SerializeAsString()),
               "') ON CONFLICT DO UPDATE SET entry = excluded.entry"));
  }

  void ReplaceWithTheReleasedCache() {
    cache_.reset();
    path_ =
        dir_.Write("released.db",
                   FileBytes(SourcePath("tests/cache/fixtures/schema-1.db")));
  }
};

TEST_F(SizesTest, OnlyAKeyWithoutAnEntryGetsTheNearestAndOnlyIfItAsks) {
  ASSERT_OK(cache_->PutAll({BatchEntry(16), BatchEntry(24)}));
  EXPECT_EQ(TunedBatch(17), 16);
  EXPECT_EQ(TunedBatch(48), 24);
  EXPECT_EQ(TunedBatch(49), 0);
  EXPECT_EQ(TunedBatch(16), 0);
  EXPECT_FALSE(cache_->Find(BatchKey(17))->nearest);
  EXPECT_FALSE(cache_->FindOrNearest(BatchKey(17, v1::API_LEGACY))->nearest);
}

TEST_F(SizesTest, TheCacheAndAnIndexInMemoryChooseAlike) {
  std::mt19937 random(1);
  const auto random_entry = [&] {
    const auto size = [&] { return 1 + random() % 12; };
    const std::vector dims = {size(), size(), size()};
    v1::Entry entry = BatchEntry(1);
    *entry.mutable_key()->mutable_problem() = CanonicalProblem(absl::StrCat(
        "pass: PASS_FWD dtype: DATA_TYPE_F32 x {dims: [", dims[0], ", 16, ",
        dims[1], ", ", dims[2], "]} w {dims: [32, 16, 3, 3]} pad_before: 1"));
    return entry;
  };
  SizeIndex index;
  std::set<std::string> stored;
  std::vector<v1::Entry> entries;
  while (entries.size() < 40) {
    const v1::Entry entry = random_entry();
    if (!stored.insert(FullKey(entry.key())).second) continue;
    entries.push_back(entry);
    index.Add(entry);
  }
  ASSERT_OK(cache_->PutAll(entries));

  int answered = 0;
  for (int i = 0; i < 200; ++i) {
    const v1::Key key = random_entry().key();
    if (stored.contains(FullKey(key))) continue;
    const auto distance = [&](const v1::Entry& entry) {
      return SizeDistance(InputSize::Of(key.problem()),
                          InputSize::Of(entry.key().problem()));
    };
    const double least = distance(std::ranges::min(entries, {}, distance));
    ASSERT_OK_AND_ASSIGN(const KeyState state, cache_->FindOrNearest(key));
    ASSERT_EQ(state.nearest.has_value(), least <= kMaxSizeRatio);
    if (!state.nearest) continue;
    ++answered;
    EXPECT_EQ(distance(*state.nearest), least);
    EXPECT_THAT(index.FindNearest(key),
                testing::Optional(EqualsProto(*state.nearest)));
  }
  EXPECT_GT(answered, 100);
}

TEST_F(SizesTest, BothConsiderTheSameNumberOfNeighbours) {
  const auto shaped = [](int batch, int width) {
    v1::Entry entry = BatchEntry(1);
    *entry.mutable_key()->mutable_problem() = CanonicalProblem(
        absl::StrCat("pass: PASS_FWD dtype: DATA_TYPE_F32 x {dims: [", batch,
                     ", 16, 1, ", width, "]} w {dims: [32, 16, 1, 1]}"));
    return entry;
  };
  const v1::Key wanted = shaped(100, 10).key();
  SizeIndex index;
  const auto store = [&](const std::vector<v1::Entry>& entries) {
    for (const v1::Entry& entry : entries) index.Add(entry);
    return cache_->PutAll(entries);
  };
  // These have nearly the wanted product, but another shape.
  std::vector<v1::Entry> entries = {shaped(150, 10)};
  for (int i = 1; i < kMaxNeighbours; ++i)
    entries.push_back(shaped(1, 1000 + i));
  ASSERT_OK(store(entries));
  EXPECT_TRUE(index.FindNearest(wanted));
  EXPECT_TRUE(cache_->FindOrNearest(wanted)->nearest);
  ASSERT_OK(store({shaped(1, 1000)}));
  EXPECT_FALSE(index.FindNearest(wanted));
  EXPECT_FALSE(cache_->FindOrNearest(wanted)->nearest);
}

TEST_F(SizesTest, AFailureAtAnySizeBarsTheEngineForAsLongAsItIsStored) {
  v1::Entry other_engine = FailureAt(500);
  MutableEngineOf(*other_engine.mutable_failures(0)->mutable_choice())
      .set_index(1);
  ASSERT_OK(cache_->PutAll({BatchEntry(16), other_engine}));
  EXPECT_EQ(TunedBatch(17), 16);
  ASSERT_OK(cache_->PutAll({FailureAt(1000), FailureAt(2000)}));
  EXPECT_EQ(TunedBatch(17), 0);
  ASSERT_OK(cache_->Put(BatchEntry(1000), {}));
  EXPECT_EQ(TunedBatch(17), 0);
  v1::ClearRequest request;
  *request.mutable_filter()->mutable_problem() = SampleProblem(2000);
  ASSERT_OK(cache_->Clear(request));
  EXPECT_EQ(TunedBatch(17), 16);
}

TEST_F(SizesTest, ClearingLeavesNothingInTheIndex) {
  ASSERT_OK(cache_->PutAll({BatchEntry(16), FailureAt(1000)}));
  PutAsReleased(BatchEntry(32));
  ASSERT_OK(cache_->Clear(Parse<v1::ClearRequest>("all: true")));
  for (const std::string table : {"sizes", "failed_kernels", "unindexed"}) {
    EXPECT_THAT(RunSql(path_, "SELECT entry_id FROM " + table), IsEmpty());
  }
}

TEST_F(SizesTest, ADamagedEntryAnswersForNoOtherSize) {
  ASSERT_OK(cache_->PutAll({BatchEntry(16), BatchEntry(24)}));
  RunSql(path_, "UPDATE entries SET entry = x'ff' WHERE id = 1");
  ASSERT_OK(cache_->IndexSizes());
  EXPECT_THAT(cache_->Warnings(), ElementsAre(HasSubstr("damaged")));
  EXPECT_EQ(TunedBatch(17), 24);
  EXPECT_EQ(TunedBatch(16), 0);
}

TEST_F(SizesTest, TheReleasedCacheIsIndexedAndKeepsItsSchemaNumber) {
  ReplaceWithTheReleasedCache();
  ASSERT_OK_AND_ASSIGN(cache_, Open());
  EXPECT_EQ(TunedBatch(2), 1);
  EXPECT_THAT(cache_->Warnings(), IsEmpty());
  EXPECT_THAT(RunSql(path_, "PRAGMA user_version"), ElementsAre("1"));
}

TEST_F(SizesTest, AReleasedCacheThatCannotBeChangedGivesHitsAndMisses) {
  ReplaceWithTheReleasedCache();
  ASSERT_OK_AND_ASSIGN(cache_, Open(Access::kRead));
  EXPECT_TRUE(cache_->FindOrNearest(BatchKey(1))->entry);
  EXPECT_EQ(TunedBatch(2), 0);
}

TEST_F(SizesTest, WhatAReleasedDaemonWritesIsIndexedBeforeAnythingCarries) {
  ASSERT_OK(cache_->PutAll({BatchEntry(16), BatchEntry(1000)}));
  PutAsReleased(BatchEntry(20));
  EXPECT_EQ(TunedBatch(19), 0);
  ASSERT_OK(cache_->IndexSizes());
  EXPECT_EQ(TunedBatch(19), 20);

  PutAsReleased(FailureAt(1000));
  EXPECT_EQ(TunedBatch(19), 0);
  ASSERT_OK(cache_->IndexSizes());
  EXPECT_TRUE(cache_->FindOrNearest(BatchKey(19))->nearest);
  EXPECT_EQ(TunedBatch(19), 0);
}

}  // namespace
}  // namespace tunerd
