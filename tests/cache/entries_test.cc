#include <limits>
#include <thread>

#include "tests/cache/cache_fixture.h"

namespace tunerd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;

using EntriesTest = OpenCacheTest;

TEST_F(EntriesTest, ANewCacheIsEmptyAndHasNoWarnings) {
  EXPECT_THAT(cache_->Find(BatchKey(1)), FindsNothing());
  EXPECT_THAT(cache_->Count(), Yields(0U));
  EXPECT_THAT(cache_->Warnings(), IsEmpty());
  EXPECT_EQ(cache_->path(), path_);
}

TEST_F(EntriesTest, AnEntryAndItsPlansOutlastARestart) {
  const v1::Plan large = PlanOf(std::string(150'000, '\0'));
  ASSERT_OK(cache_->Put(BatchEntry(1), {large, PlanOf("{}")}));
  cache_.reset();

  ASSERT_OK_AND_ASSIGN(cache_, Open());
  EXPECT_THAT(cache_->Find(BatchKey(1)), FindsEntry(BatchEntry(1)));
  ASSERT_OK_AND_ASSIGN(const auto plans, cache_->Plans(BatchKey(1)));
  ASSERT_EQ(plans.size(), 2U);
  EXPECT_TRUE(plans[0].json() == large.json());
  EXPECT_THAT(plans[1], EqualsProto(PlanOf("{}")));
}

TEST_F(EntriesTest, AFiveGiBWorkspaceSurvivesInTheEntryAndTheColumn) {
  v1::Entry entry = BatchEntry(1);
  entry.mutable_ranking(0)->set_workspace_bytes(kFiveGiB);
  ASSERT_OK(cache_->Put(entry, {}));
  EXPECT_THAT(cache_->Find(entry.key()), FindsEntry(entry));
  EXPECT_THAT(RunSql(path_, "SELECT workspace_bytes FROM entries"),
              ElementsAre("5368709120"));
}

TEST_F(EntriesTest, PlainSqlSeesTheKeyAndTheBestKernel) {
  v1::Entry nothing_passed = BatchEntry(2, v1::API_LEGACY);
  nothing_passed.clear_ranking();
  nothing_passed.set_provisional(v1::PROVISIONAL_MEMORY);
  ASSERT_OK(cache_->PutAll({BatchEntry(1), nothing_passed}));
  EXPECT_THAT(
      RunSql(path_,
             "SELECT json_array(gpu, compute_capability, sm_count, cudnn,"
             " cuda_major, layout, api, pass, dtype, effort, provisional,"
             " date(measured_at, 'unixepoch'), choice, time_us)"
             " FROM entries ORDER BY id"),
      ElementsAre(R"(["NVIDIA H200",90,132,91900,13,"nchw","graph","fwd",)"
                  R"("f32","quick",null,"2023-11-14","eng28_k2=3",12.5])",
                  R"(["NVIDIA H200",90,132,91900,13,"nchw","legacy","fwd",)"
                  R"("f32","quick","memory","2023-11-14",null,null])"));
}

TEST_F(EntriesTest, EveryPartOfTheKeyTellsEntriesApart) {
  ASSERT_OK(cache_->Put(BatchEntry(1), {}));
  for (const char* change :
       {"device { name: 'nvidia h200' }", "device { compute_capability: 100 }",
        "device { sm_count: 16 }", "cudnn { version: 91400 }",
        "cudnn { cuda_major: 12 }", "problem { api: API_LEGACY }"}) {
    v1::Entry other = BatchEntry(1);
    other.mutable_key()->MergeFrom(Parse<v1::Key>(change));
    EXPECT_THAT(cache_->Find(other.key()), FindsNothing()) << change;
    ASSERT_OK(cache_->Put(other, {}));
    EXPECT_THAT(cache_->Find(other.key()), FindsEntry(other));
  }
  EXPECT_THAT(cache_->Count(), Yields(7U));
}

TEST_F(EntriesTest, PutReplacesEntryAndPlansAndKeepsThePlaceAndTheHits) {
  ASSERT_OK(cache_->Put(BatchEntry(1), {PlanOf("old")}));
  ASSERT_OK(cache_->Put(BatchEntry(2), {}));
  ASSERT_OK(cache_->AddUsage({{BatchKey(1), 7}}));
  v1::Entry better = BatchEntry(1);
  better.mutable_ranking(0)->mutable_timing()->set_time_us(3);
  ASSERT_OK(cache_->Put(better, {PlanOf("new")}));

  EXPECT_THAT(cache_->Find(BatchKey(1)), FindsEntry(better));
  EXPECT_THAT(cache_->Plans(BatchKey(1)),
              Yields(ElementsAre(EqualsProto(PlanOf("new")))));
  EXPECT_THAT(ListedBatches(*cache_), ElementsAre(1, 2));
  EXPECT_THAT(cache_->Count(), Yields(2U));
  EXPECT_THAT(RunSql(path_,
                     "SELECT hits || ' ' || time_us FROM entries"
                     " JOIN usage ON entry_id = id ORDER BY id"),
              ElementsAre("7 3.0", "0 12.5"));
}

TEST_F(EntriesTest, PutAllStoresNothingIfOneEntryCouldNotBeReadBack) {
  std::vector<v1::Entry> entries = BatchEntries(1, 3);
  entries[2].add_failures()->set_detail("\xff");
  EXPECT_THAT(cache_->PutAll(entries), Fails(Code::kInvalidArgument, "UTF-8"));
  EXPECT_THAT(cache_->Count(), Yields(0U));

  ASSERT_OK(cache_->PutAll(BatchEntries(1, 3)));
  EXPECT_THAT(ListedBatches(*cache_), ElementsAre(1, 2, 3));
}

TEST_F(EntriesTest, RelativesAreTheDevicesOtherCudnnsAndApis) {
  v1::Entry older = BatchEntry(1);
  older.mutable_key()->mutable_cudnn()->set_version(91400);
  v1::Entry elsewhere = BatchEntry(1);
  elsewhere.mutable_key()->mutable_device()->set_sm_count(16);
  const v1::Entry legacy = BatchEntry(1, v1::API_LEGACY);
  ASSERT_OK(cache_->PutAll({legacy, older, elsewhere, BatchEntry(2)}));
  EXPECT_THAT(
      cache_->Relatives(BatchKey(1)),
      Yields(ElementsAre(EqualsProto(older.key()), EqualsProto(legacy.key()))));
}

TEST_F(EntriesTest, ImprovableGivesTheDevicesUnsettledEntriesMostUsedFirst) {
  std::vector<v1::Entry> all = BatchEntries(1, 5);
  all[1].set_effort(v1::EFFORT_DEEP);
  all[2].set_effort(v1::EFFORT_DEEP);
  all[2].set_provisional(v1::PROVISIONAL_CONTENTION);
  all[3].mutable_key()->mutable_device()->set_sm_count(16);
  all[4].mutable_key()->mutable_cudnn()->set_version(90100);
  ASSERT_OK(cache_->PutAll(all));
  ASSERT_OK(cache_->AddUsage({{all[0].key(), 2},
                              {all[4].key(), 9},
                              {all[1].key(), 9},
                              {all[2].key(), 3},
                              {all[3].key(), 9},
                              {all[0].key(), 2},
                              {BatchKey(99), 9}}));
  EXPECT_THAT(
      cache_->Improvable(BatchKey(1).device(), {BatchKey(1).cudnn()}, 2),
      Yields(
          ElementsAre(EqualsProto(all[0].key()), EqualsProto(all[2].key()))));
}

TEST_F(EntriesTest, HitsStopAtTheLargestInteger) {
  ASSERT_OK(cache_->Put(BatchEntry(1), {}));
  const Cache::Usage most = {BatchKey(1), std::numeric_limits<uint64_t>::max()};
  ASSERT_OK(cache_->AddUsage({most, most}));
  EXPECT_THAT(RunSql(path_, "SELECT hits FROM usage"),
              ElementsAre("9223372036854775807"));
}

TEST_F(EntriesTest, AnUnparsableRowFailsItsKeyAloneUntilAPutFixesIt) {
  ASSERT_OK(cache_->PutAll(BatchEntries(1, 3)));
  for (const std::string bytes :
       {"x'ffff'", "x''", "(SELECT entry FROM entries WHERE id = 1)"}) {
    SCOPED_TRACE(bytes);
    RunSql(path_, "UPDATE entries SET entry = " + bytes + " WHERE id = 2");
    ASSERT_OK_AND_ASSIGN(const KeyState state, cache_->Find(BatchKey(2)));
    EXPECT_FALSE(state.entry);
    EXPECT_THAT(state.damage, Fails(Code::kDataLoss, "entry 2"));
    EXPECT_THAT(cache_->CheckIntegrity(), Fails(Code::kDataLoss, "entry 2"));
    EXPECT_THAT(cache_->Find(BatchKey(3)), FindsEntry(BatchEntry(3)));
    EXPECT_THAT(ListedBatches(*cache_), ElementsAre(1, 3));
    EXPECT_THAT(cache_->Warnings(), ElementsAre(HasSubstr("entry 2")));

    ASSERT_OK(cache_->Put(BatchEntry(2), {}));
    EXPECT_THAT(cache_->Find(BatchKey(2)), FindsEntry(BatchEntry(2)));
    EXPECT_OK(cache_->CheckIntegrity());
  }
}

TEST_F(EntriesTest, FactsHoldAnyBytesAndOutlastClear) {
  const std::string bytes("a\0\xff", 3);
  EXPECT_THAT(cache_->Fact("gpu"), Yields(std::nullopt));
  ASSERT_OK(cache_->PutFact("gpu", "first"));
  ASSERT_OK(cache_->PutFact("gpu", bytes));
  ASSERT_OK(cache_->PutFact("empty", ""));
  ASSERT_OK(cache_->Clear(Parse<v1::ClearRequest>("all: true rules: true")));
  EXPECT_THAT(cache_->Fact("gpu"), Yields(Optional(bytes)));
  EXPECT_THAT(cache_->Fact("empty"), Yields(Optional(IsEmpty())));
}

TEST_F(EntriesTest, ThreadsFindWhatTheyPutWhileOthersWrite) {
  constexpr int kThreads = 12;
  constexpr int kEach = 10;
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int t = 0; t < kThreads; ++t) {
    threads.emplace_back([&, t] {
      for (const auto& entry : BatchEntries(t * kEach + 1, (t + 1) * kEach)) {
        EXPECT_OK(cache_->Put(entry, {}));
        EXPECT_THAT(cache_->Find(entry.key()), FindsEntry(entry));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(cache_->Count(), Yields(uint64_t{kThreads * kEach}));
}

TEST_F(EntriesTest, AdoptLeavesAnEntryThatCameAfterTheOneToReplace) {
  const v1::Entry seen = BatchEntry(1);
  v1::Entry later = seen;
  later.mutable_measured_at()->set_nanos(1);
  v1::Entry shared = seen;
  shared.set_effort(v1::EFFORT_DEEP);
  ASSERT_OK(cache_->Put(later, {}));
  EXPECT_THAT(cache_->Adopt(shared, {}, seen), Yields(false));
  EXPECT_THAT(cache_->Adopt(shared, {}, std::nullopt), Yields(false));
  EXPECT_THAT(cache_->Adopt(shared, {}, later), Yields(true));
  EXPECT_THAT(cache_->Find(seen.key()), FindsEntry(shared));
}

}  // namespace
}  // namespace tunerd
