#include <filesystem>

#include "cache/database.h"
#include "tests/cache/cache_fixture.h"

namespace tunerd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Plays the next release, which has one more step.
class MigrationTest : public CacheFileTest {
 protected:
  absl::StatusOr<std::unique_ptr<Database>> OpenWithStep(
      const char* step, Access access = Access::kOwn) {
    steps_.assign(CacheMigrations().begin(), CacheMigrations().end());
    steps_.push_back(step);
    return Database::Open(path_, {.access = access}, steps_);
  }

  static constexpr char kAddColumn[] =
      "ALTER TABLE entries ADD COLUMN stars INTEGER DEFAULT 5";

  const std::string version_ = absl::StrCat(CacheMigrations().size());
  const std::string backup_ = path_ + ".schema-" + version_;
  std::vector<const char*> steps_;
};

TEST_F(MigrationTest, AnOlderFileIsBackedUpWithItsLogAndThenMigrated) {
  ASSERT_OK_AND_ASSIGN(const auto running, Open());
  ASSERT_OK(running->PutAll(BatchEntries(1, 2)));

  ASSERT_OK_AND_ASSIGN(const auto next, OpenWithStep(kAddColumn));
  EXPECT_THAT(next->Read([](sql::Connection& db) {
    return db.Integer("SELECT sum(stars) FROM entries");
  }),
              Yields(10));
  EXPECT_THAT(Open(), Fails(Code::kFailedPrecondition, "newer"));

  path_ = backup_;
  ASSERT_OK_AND_ASSIGN(const auto restored, Open());
  EXPECT_THAT(ListedBatches(*restored), ElementsAre(1, 2));
  EXPECT_THAT(RunSql(path_, "PRAGMA journal_mode"), ElementsAre("wal"));
}

TEST_F(MigrationTest, ANewFileTakesEveryStepAndNeedsNoBackup) {
  ASSERT_OK(OpenWithStep(kAddColumn));
  ASSERT_OK(OpenWithStep(kAddColumn));
  EXPECT_THAT(RunSql(path_, "SELECT stars FROM entries"), IsEmpty());
  EXPECT_THAT(FileNames(dir_.path()), Each(Not(HasSubstr("schema"))));
}

TEST_F(MigrationTest, AStepThatFailsHalfwayChangesNothing) {
  Fill(2);
  EXPECT_THAT(OpenWithStep("DELETE FROM entries; SELECT * FROM absent"),
              Fails(Code::kInternal, "absent"));
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 2));
}

TEST_F(MigrationTest, WithoutABackupThereIsNoMigration) {
  Fill(1);
  std::filesystem::create_directory(backup_);
  EXPECT_THAT(OpenWithStep(kAddColumn), Fails(Code::kUnavailable, backup_));
  EXPECT_THAT(RunSql(path_, "PRAGMA user_version"), ElementsAre(version_));
}

TEST_F(MigrationTest, ToolsLeaveMigrationToTheDaemon) {
  Fill(1);
  for (const Access access : {Access::kWrite, Access::kRead}) {
    EXPECT_THAT(OpenWithStep(kAddColumn, access),
                Fails(Code::kFailedPrecondition, "start the daemon"));
  }
}

// Release 0.1.0 wrote this file from the values below. Never write it again:
// it stands for the caches that users have.
TEST_F(MigrationTest, TheCacheOfSchema1OpensWhole) {
  v1::Entry graph = BatchEntry(1);
  graph.mutable_ranking(0)->set_workspace_bytes(kFiveGiB);
  v1::Entry legacy = BatchEntry(2, v1::API_LEGACY);
  legacy.set_effort(v1::EFFORT_DEEP);
  dir_.Write("cache.db",
             FileBytes(SourcePath("tests/cache/fixtures/schema-1.db")));

  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  EXPECT_THAT(cache->Warnings(), IsEmpty());
  EXPECT_OK(cache->CheckIntegrity());
  EXPECT_THAT(cache->Count(), Yields(2U));
  EXPECT_THAT(cache->Find(graph.key()), FindsEntry(graph));
  EXPECT_THAT(cache->Find(legacy.key()), FindsEntry(legacy));
  EXPECT_THAT(cache->Plans(graph.key()),
              Yields(ElementsAre(EqualsProto(PlanOf("{}")))));
  EXPECT_THAT(cache->Pins(), Yields(ElementsAre(EqualsProto(PinOf(legacy)))));
  EXPECT_THAT(cache->Denials(), Yields(ElementsAre(EqualsProto(DenialOf(7)))));
  EXPECT_THAT(cache->Fact("name"), Yields("value"));
  EXPECT_THAT(cache->Improvable(graph.key().device(), {graph.key().cudnn()}, 9),
              Yields(ElementsAre(EqualsProto(graph.key()))));
  EXPECT_THAT(ListedBatches(*cache, Parse<v1::Filter>("api: API_LEGACY")),
              ElementsAre(2));

  ASSERT_OK(cache->RemovePin(legacy.key()));
  ASSERT_OK(cache->RemoveDenial(DenialOf(7)));
  ASSERT_OK(cache->PutAll({BatchEntry(3), graph}));
  EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 2, 3));
}

}  // namespace
}  // namespace tunerd
