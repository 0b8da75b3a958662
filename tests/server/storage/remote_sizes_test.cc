// Nearest sizes from the shared tier.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

#include "cache/remote/size_list.h"
#include "tests/cache/remote/redis.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// The first machine has tuned batch 8. The parameter is the kind of tier.
class SharedSizesTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    std::string url = "file://" + redis_ / "tier";
    if (GetParam() == "redis") {
      ASSERT_OK(redis_.Start());
      url = redis_.url();
    }
    ASSERT_OK(first_.Start({"--remote", url}));
    ASSERT_OK(second_.Start({"--remote", url}));
    ASSERT_THAT(TuneOne(first_, 8), IsSwept());
  }

  v1::Decision SecondWaits(int batch) const {
    return Ask(second_, batch, "want_nearest: true on_miss: ON_MISS_WAIT");
  }

  bool SecondComesToGet(int batch, v1::Outcome outcome) const {
    return BecomesTrue([&] {
      return Ask(second_, batch, "want_nearest: true").outcome() == outcome;
    });
  }

  void ClearTier(v1::ClearRequest request) const {
    request.set_shared(true);
    ASSERT_OK(first_.connection().Clear(request, kPatience));
  }

  Redis redis_;
  DaemonProcess first_;
  DaemonProcess second_;
};

INSTANTIATE_TEST_SUITE_P(, SharedSizesTest, testing::Values("redis", "file"),
                         [](const auto& kind) { return kind.param; });

TEST_P(SharedSizesTest, AWaitingJobGetsAnotherMachinesNearestSize) {
  ASSERT_THAT(TuneOne(first_, 12), IsSwept());
  const v1::Decision decision = SecondWaits(11);
  EXPECT_THAT(decision, Picks(v1::OUTCOME_NEAREST, 2));
  EXPECT_THAT(decision.tuned_problem(), EqualsProto(SampleProblem(12)));
  EXPECT_THAT(SecondWaits(25), IsSwept());
  EXPECT_THAT(second_.Opened(), ElementsAre(25));
}

TEST_P(SharedSizesTest, AMissThatMustNotWaitBringsItForTheNextCall) {
  EXPECT_TRUE(SecondComesToGet(9, v1::OUTCOME_NEAREST));
  // The exact size takes over once another machine has swept it.
  ASSERT_THAT(TuneOne(first_, 9), IsSwept());
  EXPECT_TRUE(SecondComesToGet(9, v1::OUTCOME_HIT));
  EXPECT_THAT(second_.Opened(), IsEmpty());
}

TEST_P(SharedSizesTest, TheFailuresOfFarSizesComeWithIt) {
  first_.Set(Cue::kKernelCrashes);
  ASSERT_THAT(TuneOne(first_, 100), IsSwept());
  ASSERT_THAT(SecondWaits(9), Picks(v1::OUTCOME_NEAREST, 2));
  EXPECT_EQ(StoredEntry(second_, 100).failures_size(), 1);
}

TEST_P(SharedSizesTest, ASizeThatWasClearedIsPassedOver) {
  ASSERT_THAT(TuneOne(first_, 12), IsSwept());
  v1::ClearRequest request;
  *request.mutable_filter()->mutable_problem() = SampleProblem(12);
  ClearTier(request);
  EXPECT_THAT(SecondWaits(11).tuned_problem(), EqualsProto(SampleProblem(8)));
}

using SharedSizesFolderTest = SharedSizesTest;
INSTANTIATE_TEST_SUITE_P(, SharedSizesFolderTest, testing::Values("file"),
                         [](const auto& kind) { return kind.param; });

TEST_P(SharedSizesFolderTest, ADamagedListCostsOneSweepAndIsWrittenAnew) {
  for (const auto& file :
       std::filesystem::directory_iterator(redis_ / "tier")) {
    if (file.path().stem().extension() == ".sizes") {
      std::ofstream(file.path()) << "{\"key\":\n\xff\n{}\n";
    }
  }
  EXPECT_THAT(SecondWaits(15), IsSwept());
  EXPECT_THAT(Ask(first_, 30, "want_nearest: true on_miss: ON_MISS_WAIT"),
              Picks(v1::OUTCOME_NEAREST, 2));
}

TEST_P(SharedSizesFolderTest, ClearingAllLeavesNoList) {
  ClearTier(Parse<v1::ClearRequest>("all: true"));
  for (const auto& file :
       std::filesystem::directory_iterator(redis_ / "tier")) {
    EXPECT_NE(file.path().extension(), ".jsonl") << file.path();
  }
}

TEST(SizeListTest, KeepsTheLatestSizesOfItsLayerOnceEach) {
  const auto at = [](int64_t batch, v1::Api api = v1::API_GRAPH) {
    v1::Entry entry;
    *entry.mutable_key()->mutable_problem() = SampleProblem(batch, api);
    return entry;
  };
  remote::SizeList list;
  EXPECT_TRUE(list.Add(at(1)));
  EXPECT_FALSE(list.Add(at(1)));
  for (size_t i = 0; i < remote::SizeList::kMaxSizes; ++i) {
    list.Add(at(1000 + static_cast<int64_t>(i)));
  }
  ASSERT_OK_AND_ASSIGN(const std::string bytes, list.Format());
  list = remote::SizeList::Parse(bytes, at(1).key());
  EXPECT_THAT(list.Near(at(1).key()), IsEmpty());
  EXPECT_THAT(
      list.Near(at(501).key()),
      ElementsAre(EqualsProto(at(1000).key()), EqualsProto(at(1001).key()),
                  EqualsProto(at(1002).key())));
  const v1::Key legacy = at(501, v1::API_LEGACY).key();
  EXPECT_THAT(remote::SizeList::Parse(bytes, legacy).Near(legacy), IsEmpty());
}

}  // namespace
}  // namespace tunerd
