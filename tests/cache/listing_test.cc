// Filters, paging and Clear.

#include "base/proto_time.h"
#include "tests/cache/cache_fixture.h"

namespace tunerd {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

// Entry 1 is plain, and each of the others differs from it in one way.
class ListingTest : public OpenCacheTest {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(OpenCacheTest::SetUp());
    std::vector<v1::Entry> all = BatchEntries(1, 8);
    all[1].mutable_key()->mutable_device()->set_name("O'Brien 100%_\\ \"GPU\"");
    all[2].mutable_key()->mutable_cudnn()->set_version(91400);
    all[3] = BatchEntry(4, v1::API_LEGACY);
    *all[4].mutable_key()->mutable_problem() = CanonicalProblem(R"pb(
      pass: PASS_FWD
      dtype: DATA_TYPE_F32
      layout: LAYOUT_NHWC
      x { dims: [ 5, 16, 14, 14 ] }
      w { dims: [ 32, 16, 3, 3 ] })pb");
    all[5].mutable_key()->mutable_problem()->set_dtype(v1::DATA_TYPE_BF16);
    all[6].mutable_key()->mutable_problem()->set_pass(v1::PASS_WGRAD);
    *all[7].mutable_measured_at() = ToProto(clock_.Now() - absl::Hours(2));
    ASSERT_OK(cache_->PutAll(all));
  }

  std::vector<int64_t> Listed(const std::string& filter = "") {
    return ListedBatches(*cache_, Parse<v1::Filter>(filter));
  }

  absl::StatusOr<uint64_t> Clear(const std::string& request) {
    return cache_->Clear(Parse<v1::ClearRequest>(request));
  }
};

TEST_F(ListingTest, EachFieldOfAFilterSelects) {
  EXPECT_THAT(Listed(), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT(Listed("gpu: 'dia h2'"), ElementsAre(1, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT(Listed("max_cudnn: 91400"), ElementsAre(3));
  EXPECT_THAT(Listed("min_cudnn: 91900"), ElementsAre(1, 2, 4, 5, 6, 7, 8));
  EXPECT_THAT(Listed("api: API_LEGACY"), ElementsAre(4));
  EXPECT_THAT(Listed("layout: LAYOUT_NHWC"), ElementsAre(5));
  EXPECT_THAT(Listed("dtype: DATA_TYPE_BF16"), ElementsAre(6));
  EXPECT_THAT(Listed("pass: PASS_WGRAD"), ElementsAre(7));
  EXPECT_THAT(Listed("older_than { seconds: 7199 }"), ElementsAre(8));
  EXPECT_THAT(Listed("older_than { seconds: 7200 }"), IsEmpty());
  EXPECT_THAT(Listed("pass: PASS_WGRAD api: API_LEGACY"), IsEmpty());
}

TEST_F(ListingTest, AProblemMatchesHoweverItIsSpelled) {
  EXPECT_THAT(Listed(R"pb(problem {
                            pass: PASS_FWD
                            dtype: DATA_TYPE_F32
                            x {
                              dims: [ 3, 16, 14, 14 ]
                              alignment: 256
                            }
                            w { dims: [ 32, 16, 3, 3 ] }
                            pad_before: [ 1, 1 ]
                          })pb"),
              ElementsAre(3));
}

TEST_F(ListingTest, TheGpuTextIsOnlyText) {
  v1::Filter filter;
  for (const char* part : {"'", "%", "_", "\\", "\"gpu\"", "o'brien 100%"}) {
    filter.set_gpu(part);
    EXPECT_THAT(ListedBatches(*cache_, filter), ElementsAre(2)) << part;
  }
  for (const char* absent :
       {"N%A", "H_00", "*", "?", "' OR 1=1 --", "'); DROP TABLE entries; --"}) {
    filter.set_gpu(absent);
    EXPECT_THAT(ListedBatches(*cache_, filter), IsEmpty()) << absent;
  }
  filter.set_gpu(std::string("\0", 1));
  EXPECT_THAT(ListedBatches(*cache_, filter), IsEmpty());
}

TEST_F(ListingTest, ABadFilterIsRefusedByTheFieldsName) {
  const std::pair<std::string, std::string> cases[] = {
      {"min_cudnn: -1", "filter.min_cudnn"},
      {"max_cudnn: -1", "filter.max_cudnn"},
      {"min_cudnn: 2 max_cudnn: 1", "filter.max_cudnn"},
      {"layout: 9", "filter.layout"},
      {"dtype: -1", "filter.dtype"},
      {"pass: 9", "filter.pass"},
      {"api: 9", "filter.api"},
      {"older_than { nanos: -1 }", "filter.older_than"},
      {"problem {}", "filter.problem."}};
  for (const auto& [filter, field] : cases) {
    EXPECT_THAT(cache_->List(Parse<v1::Filter>(filter), 0, 10),
                Fails(Code::kInvalidArgument, field));
    EXPECT_THAT(Clear("all: true filter {" + filter + "}"),
                Fails(Code::kInvalidArgument, field));
  }
  EXPECT_THAT(cache_->List({}, -1, 1), Fails(Code::kInvalidArgument, "cursor"));
  EXPECT_THAT(cache_->List({}, 0, 0), Fails(Code::kInvalidArgument, "limit"));
  EXPECT_THAT(cache_->Count(), Yields(8U));
}

TEST_F(ListingTest, AFullLastPageHasNoCursor) {
  ASSERT_OK_AND_ASSIGN(const Cache::Page first, cache_->List({}, 0, 4));
  ASSERT_OK_AND_ASSIGN(const Cache::Page last, cache_->List({}, first.next, 4));
  EXPECT_THAT(first.entries, SizeIs(4));
  ASSERT_THAT(last.entries, SizeIs(4));
  EXPECT_EQ(last.entries[0].key().problem().x().dims(0), 5);
  EXPECT_EQ(last.next, 0);
}

TEST_F(ListingTest, ACursorOutlastsTheEntriesBeforeIt) {
  ASSERT_OK_AND_ASSIGN(const Cache::Page first, cache_->List({}, 0, 4));
  ASSERT_OK(Clear("all: true"));
  ASSERT_OK(cache_->Put(BatchEntry(9), {}));
  ASSERT_OK_AND_ASSIGN(const Cache::Page next, cache_->List({}, first.next, 4));
  EXPECT_THAT(next.entries, ElementsAre(EqualsProto(BatchEntry(9))));
}

TEST_F(ListingTest, ClearDeletesWhatMatchesWithItsPlansAndUsage) {
  ASSERT_OK(cache_->Put(BatchEntry(1), {PlanOf("{}")}));
  EXPECT_THAT(Clear("filter { gpu: 'h200' api: API_GRAPH }"), Yields(6U));
  EXPECT_THAT(Listed(), ElementsAre(2, 4));
  EXPECT_THAT(cache_->Count(), Yields(2U));
  EXPECT_THAT(RunSql(path_, "SELECT 1 FROM plans"), IsEmpty());
  EXPECT_THAT(RunSql(path_, "SELECT entry_id FROM usage ORDER BY 1"),
              ElementsAre("2", "4"));
}

TEST_F(ListingTest, ClearNeedsAllForAnEmptyFilter) {
  EXPECT_THAT(Clear(""), Fails(Code::kInvalidArgument, "all"));
  EXPECT_THAT(Clear("filter {} rules: true"),
              Fails(Code::kInvalidArgument, "all"));
  EXPECT_THAT(Clear("all: true"), Yields(8U));
  EXPECT_THAT(Listed(), IsEmpty());
}

TEST_F(ListingTest, ClearLeavesRulesUnlessAskedAndADryRunLeavesAll) {
  const v1::Pin legacy = PinOf(BatchEntry(4, v1::API_LEGACY));
  ASSERT_OK(cache_->PutPin(PinOf(BatchEntry(1))));
  ASSERT_OK(cache_->PutPin(legacy));
  ASSERT_OK(cache_->PutDenial(DenialOf(5)));

  EXPECT_THAT(Clear("all: true rules: true dry_run: true"), Yields(8U));
  EXPECT_THAT(Clear("all: true"), Yields(8U));
  EXPECT_THAT(cache_->Pins(), Yields(SizeIs(2)));

  EXPECT_THAT(Clear("filter { api: API_GRAPH } rules: true"), Yields(0U));
  EXPECT_THAT(cache_->Pins(), Yields(ElementsAre(EqualsProto(legacy))));
  EXPECT_THAT(cache_->Denials(), Yields(SizeIs(1)));

  ASSERT_OK(Clear("all: true rules: true"));
  EXPECT_THAT(cache_->Pins(), Yields(IsEmpty()));
  EXPECT_THAT(cache_->Denials(), Yields(IsEmpty()));
}

TEST_F(ListingTest, APinIsAsOldAsTheEntryThatItWasTakenFrom) {
  ASSERT_OK(cache_->PutPin(PinOf(BatchEntry(8))));
  ASSERT_OK(cache_->PutPin(PinOf(BatchEntry(1))));
  ASSERT_OK(Clear("filter { older_than { seconds: 3600 } } rules: true"));
  EXPECT_THAT(cache_->Pins(),
              Yields(ElementsAre(EqualsProto(PinOf(BatchEntry(1))))));
}

}  // namespace
}  // namespace tunerd
