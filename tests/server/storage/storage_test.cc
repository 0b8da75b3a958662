// What clients see when the cache's disk or file fails.

#include <sqlite3.h>
#include <sys/resource.h>

#include <filesystem>
#include <fstream>

#include "absl/strings/match.h"
#include "cache/sqlite/file_lock.h"
#include "server/storage/local_storage.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Property;

auto Stored(bool stored) {
  return Property(&v1::Decision::not_stored, !stored);
}

class StorageTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(daemon_.Start({"--db", disk_ / "cache.db"}));
    ASSERT_THAT(Ask(daemon_, 1, kWait), AllOf(IsSwept(), Stored(true)));
  }

  // To a process, a limit on the size of its files is a full disk.
  void LimitFiles(rlim_t bytes) {
    const rlimit limit = {bytes, RLIM_INFINITY};
    ASSERT_EQ(prlimit(daemon_.process().pid(), RLIMIT_FSIZE, &limit, nullptr),
              0);
  }

  void ExpectServedButNotStored(int batch) {
    EXPECT_THAT(Ask(daemon_, 1), AllOf(IsHit(), Stored(true)));
    EXPECT_THAT(Ask(daemon_, batch, kWait), AllOf(IsSwept(), Stored(false)));
    EXPECT_THAT(Ask(daemon_, batch, kWait), AllOf(IsHit(), Stored(false)));
    EXPECT_THAT(daemon_.status().warnings(), Contains(HasSubstr("not stored")));
  }

  void Execute(const char* sql) {
    sqlite3* opened = nullptr;
    sqlite3_open(daemon_.db().c_str(), &opened);
    const std::unique_ptr<sqlite3, int (*)(sqlite3*)> db(opened, sqlite3_close);
    ASSERT_EQ(sqlite3_exec(opened, sql, nullptr, nullptr, nullptr), SQLITE_OK)
        << sqlite3_errmsg(opened);
  }

  void DestroyHeader() {
    std::fstream(daemon_.db(), std::ios::in | std::ios::out)
        << std::string(4096, 'x');
  }

  TempDir disk_;
  DaemonProcess daemon_;
};

TEST_F(StorageTest, OnAFullDiskResultsAreServedAndStoredOnceThereIsRoom) {
  LimitFiles(4096);
  ExpectServedButNotStored(2);
  LimitFiles(RLIM_INFINITY);
  EXPECT_TRUE(BecomesTrue([&] { return daemon_.status().entries() == 2; }));
  EXPECT_THAT(Ask(daemon_, 2), AllOf(IsHit(), Stored(true)));
}

TEST_F(StorageTest, ItRestartsOnAFullDisk) {
  daemon_.wrapper = {"prlimit", "--fsize=4096"};
  ASSERT_OK(daemon_.Restart());
  ExpectServedButNotStored(2);
}

TEST_F(StorageTest, ItRestartsOnAReadOnlyDisk) {
  daemon_.wrapper = {
      "unshare",   "--map-root-user",
      "--mount",   "sh",
      "-c",        R"(mount --bind -o ro "$0" "$0" && exec "$@")",
      disk_.path()};
  ProcessSpec probe{.argv = daemon_.wrapper};
  probe.argv.emplace_back("true");
  if (const auto ran = RunAndCapture(probe, kPatience);
      !ran.ok() || !ran->exit.ok()) {
    GTEST_SKIP() << "needs user namespaces, to mount a folder read-only";
  }
  ASSERT_OK(daemon_.Restart());
  ExpectServedButNotStored(2);
}

TEST_F(StorageTest, AStuckHolderOfTheWriteLockStopsNeitherHitsNorSweeps) {
  ASSERT_OK_AND_ASSIGN(const FileLock lock,
                       FileLock::ForWriting(daemon_.db(), kPatience));
  ExpectServedButNotStored(2);
}

TEST_F(StorageTest, NorDoesItHoldUpSigterm) {
  ASSERT_OK_AND_ASSIGN(const FileLock lock,
                       FileLock::ForWriting(daemon_.db(), kPatience));
  auto waiting = AskLater(daemon_, 2);
  ASSERT_TRUE(AwaitQueueDepth(daemon_, 1));
  daemon_.process().Kill(SIGTERM);
  EXPECT_THAT(waiting.get(), Misses(v1::MISS_REASON_DRAINED, "stopping"));
  // Less than the wait for the lock.
  EXPECT_TRUE(daemon_.process().Wait(absl::Seconds(4)));
}

TEST_F(StorageTest, ACorruptFileIsSetAsideAndBothItsDaemonsGoOn) {
  DaemonProcess second;
  ASSERT_OK(second.Start({"--db", daemon_.db()}));
  second.Set(Cue::kHold);
  auto writing = AskLater(second, 2);
  ASSERT_TRUE(second.AwaitOpened(1));
  daemon_.Stop();
  Execute("PRAGMA wal_checkpoint(TRUNCATE)");
  DestroyHeader();
  ASSERT_OK(daemon_.Restart());
  second.Set(Cue::kHold, false);

  EXPECT_THAT(writing.get(), AllOf(IsSwept(), Stored(true)));
  EXPECT_THAT(Ask(daemon_, 2), IsHit());
  int kept = 0;
  for (const auto& file : std::filesystem::directory_iterator(disk_.path())) {
    kept += FileBytes(file.path()).starts_with("xxxx") ? 1 : 0;
  }
  EXPECT_EQ(kept, 1);
}

TEST_F(StorageTest, AFileThatIsSetAsideWhileTheDaemonRunsIsLogged) {
  Execute("PRAGMA wal_checkpoint(TRUNCATE)");
  DestroyHeader();
  EXPECT_THAT(Ask(daemon_, 2, kWait), IsSwept());
  EXPECT_TRUE(BecomesTrue([&] {
    return absl::StrContains(daemon_.log(), "pins and denials went");
  }));
}

TEST_F(StorageTest, AFilteredClearDropsOnlyTheUnstoredResultsThatMatch) {
  const std::string path = disk_ / "other.db";
  LocalStorage store(
      Cache::Open(path, {.lock_timeout = absl::Milliseconds(10)}).value());
  const v1::Entry cleared = StoredEntry(daemon_, 1);
  v1::Entry kept = cleared;
  *kept.mutable_key()->mutable_problem() = SampleProblem(2);
  {
    ASSERT_OK_AND_ASSIGN(const FileLock lock,
                         FileLock::ForWriting(path, kPatience));
    ASSERT_FALSE(store.Put(cleared, {}).ok());
    ASSERT_FALSE(store.Put(kept, {}).ok());
  }
  v1::ClearRequest request;
  *request.mutable_filter()->mutable_problem() = SampleProblem(1);
  ASSERT_OK(store.Clear(request));
  EXPECT_FALSE(store.Find(cleared.key())->entry);
  EXPECT_TRUE(store.Find(kept.key())->entry);
}

TEST_F(StorageTest, ADamagedEntryIsAnErrorUntilAWaitingClientReplacesIt) {
  daemon_.Stop();
  Execute("UPDATE entries SET entry = x'ff'");
  ASSERT_OK(daemon_.Restart());
  EXPECT_THAT(Ask(daemon_, 1), Errs(absl::StatusCode::kDataLoss, ""));
  EXPECT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  EXPECT_THAT(Ask(daemon_, 1), IsHit());
}

TEST_F(StorageTest, ADamagedEntryDoesNotHideItsPin) {
  auto pin = Parse<v1::SetPinRequest>("choice {engine {index: 1}}");
  *pin.mutable_problem() = SampleProblem(1);
  ASSERT_OK(daemon_.connection().SetPin(pin, kPatience));
  daemon_.Stop();
  Execute("UPDATE entries SET entry = x'ff'");
  ASSERT_OK(daemon_.Restart());
  EXPECT_THAT(Ask(daemon_, 1), Picks(v1::OUTCOME_PINNED, 1));
  EXPECT_THAT(Ask(daemon_, 1, kWait), Picks(v1::OUTCOME_PINNED, 1));
  // The pin does not fit this query.
  EXPECT_THAT(Ask(daemon_, 1, "constraints {max_workspace_bytes: 0}"),
              Errs(absl::StatusCode::kDataLoss, "damaged"));
  EXPECT_THAT(TuneOne(daemon_, 1), Picks(v1::OUTCOME_PINNED, 1));
  EXPECT_THAT(Ask(daemon_, 1, "constraints {max_workspace_bytes: 0}"),
              Picks(v1::OUTCOME_HIT, 0));
}

TEST_F(StorageTest, ANewerOrForeignFileIsRefusedUntouched) {
  constexpr auto kRefused = absl::StatusCode::kFailedPrecondition;
  daemon_.Stop();
  Execute("PRAGMA user_version = 999");
  const std::string newer = FileBytes(daemon_.db());
  EXPECT_THAT(daemon_.Restart(), Fails(kRefused, "newer"));
  EXPECT_TRUE(FileBytes(daemon_.db()) == newer);

  const std::string notes = disk_.Write("notes.txt", "somebody's notes");
  EXPECT_THAT(daemon_.Start({"--db", notes}), Fails(kRefused, "exit status 1"));
  EXPECT_EQ(FileBytes(notes), "somebody's notes");
}

}  // namespace
}  // namespace tunerd
