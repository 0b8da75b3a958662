#include <filesystem>

#include "tests/cache/cache_fixture.h"

namespace tunerd {
namespace {

using testing::ElementsAre;

// Each entry has a plan of 1 MiB, and there is room for five of them.
class EvictionTest : public OpenCacheTest {
 protected:
  static constexpr uint64_t kMiB = 1 << 20;

  EvictionTest() { options_.max_bytes = 5 * kMiB + kMiB / 2; }

  void Put(int64_t batch, v1::Effort effort = v1::EFFORT_QUICK) {
    v1::Entry entry = BatchEntry(batch);
    entry.set_effort(effort);
    clock_.Advance(absl::Seconds(1));
    EXPECT_OK(cache_->Put(entry, {PlanOf(std::string(kMiB, 'p'))}));
  }

  void Use(int64_t batch, uint64_t hits) {
    clock_.Advance(absl::Seconds(1));
    EXPECT_OK(cache_->AddUsage({{BatchKey(batch), hits}}));
  }
};

TEST_F(EvictionTest, QuickEntriesGoFirstTheLeastUsedThenTheLongestUnused) {
  Put(1, v1::EFFORT_DEEP);
  for (int batch = 2; batch <= 5; ++batch) Put(batch);
  Use(2, 100);
  Use(4, 5);
  Use(3, 5);
  Use(5, 1);
  ASSERT_THAT(ListedBatches(*cache_), ElementsAre(1, 2, 3, 4, 5));

  Put(6, v1::EFFORT_DEEP);
  EXPECT_THAT(ListedBatches(*cache_), ElementsAre(1, 2, 3, 4, 6));
  Put(7, v1::EFFORT_DEEP);
  EXPECT_THAT(ListedBatches(*cache_), ElementsAre(1, 2, 3, 6, 7));
  Put(8, v1::EFFORT_DEEP);
  Put(9, v1::EFFORT_DEEP);
  EXPECT_THAT(ListedBatches(*cache_), ElementsAre(1, 6, 7, 8, 9));
  Put(10);
  EXPECT_THAT(ListedBatches(*cache_), ElementsAre(6, 7, 8, 9, 10));
  EXPECT_THAT(cache_->Count(), Yields(5U));
}

TEST_F(EvictionTest, PinnedEntriesAndTheNewOneStayEvenOverTheCap) {
  for (int batch = 1; batch <= 5; ++batch) {
    Put(batch);
    ASSERT_OK(cache_->PutPin(PinOf(BatchEntry(batch))));
  }
  Put(6);
  Put(7);
  EXPECT_THAT(ListedBatches(*cache_), ElementsAre(1, 2, 3, 4, 5, 7));
}

TEST_F(EvictionTest, TheFileShrinksToALoweredCapAndAfterClear) {
  for (int batch = 1; batch <= 5; ++batch) Put(batch);
  options_.max_bytes = kMiB + kMiB / 2;
  ASSERT_OK_AND_ASSIGN(cache_, Open());
  Put(6);
  EXPECT_THAT(ListedBatches(*cache_), ElementsAre(6));
  cache_.reset();
  EXPECT_LE(std::filesystem::file_size(path_), options_.max_bytes);

  ASSERT_OK_AND_ASSIGN(cache_, Open());
  ASSERT_OK(cache_->Clear(Parse<v1::ClearRequest>("all: true")));
  cache_.reset();
  EXPECT_LT(std::filesystem::file_size(path_), kMiB / 4);
}

TEST_F(EvictionTest, SmallEntriesKeepTheFileUnderTheCap) {
  options_.max_bytes = kMiB / 4;
  ASSERT_OK_AND_ASSIGN(cache_, Open());
  for (int first = 1; first < 1000; first += 50) {
    clock_.Advance(absl::Seconds(1));
    ASSERT_OK(cache_->PutAll(BatchEntries(first, first + 49)));
  }
  const std::vector<int64_t> left = ListedBatches(*cache_);
  ASSERT_GT(left.size(), 100U);
  EXPECT_EQ(left.front() + std::ssize(left) - 1, 1000) << "the newest stay";
  EXPECT_THAT(cache_->Count(), Yields(left.size()));
  EXPECT_OK(cache_->CheckIntegrity());
  cache_.reset();
  EXPECT_LE(std::filesystem::file_size(path_), options_.max_bytes);
}

}  // namespace
}  // namespace tunerd
