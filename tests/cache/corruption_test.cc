#include <sqlite3.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "cache/sqlite/connection.h"
#include "tests/cache/cache_fixture.h"

namespace tunerd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class CorruptionTest : public CacheFileTest {
 protected:
  void SetUp() override { Fill(100); }

  void ExpectGoesOnAfresh(Cache& cache) {
    EXPECT_THAT(cache.Warnings(), ElementsAre(HasSubstr(aside_)));
    EXPECT_THAT(cache.Find(BatchKey(1)), FindsNothing());
    EXPECT_OK(cache.Put(BatchEntry(1), {}));
    EXPECT_THAT(cache.Find(BatchKey(1)), FindsEntry(BatchEntry(1)));
    EXPECT_OK(cache.CheckIntegrity());
  }

  void ExpectSetAsideAtOpen() {
    const std::string damaged = FileBytes(path_);
    EXPECT_THAT(Open(Access::kRead), Fails(Code::kDataLoss, path_));
    EXPECT_THAT(Open(Access::kWrite), Fails(Code::kDataLoss, path_));
    ASSERT_OK_AND_ASSIGN(const auto cache, Open());
    ExpectGoesOnAfresh(*cache);
    EXPECT_TRUE(FileBytes(aside_) == damaged);
  }

  std::string aside_ = path_ + ".corrupt-20231114T221320Z";
};

TEST_F(CorruptionTest, ADestroyedHeaderIsSetAsideWithTheWalAndShm) {
  OverwriteBytes(path_, 0, std::string(100, 'x'));
  ExpectSetAsideAtOpen();
  EXPECT_TRUE(std::filesystem::exists(aside_ + "-wal"));
  EXPECT_TRUE(std::filesystem::exists(aside_ + "-shm"));
}

TEST_F(CorruptionTest, WithoutItsLockFileACacheIsKnownByItsMark) {
  std::filesystem::remove(path_ + ".tunerd-lock");
  OverwriteBytes(path_, 0, std::string(16, '\0'));
  ExpectSetAsideAtOpen();
}

TEST_F(CorruptionTest, ATruncatedFileIsSetAside) {
  std::filesystem::resize_file(path_, 10'000);
  ExpectSetAsideAtOpen();
}

TEST_F(CorruptionTest, ASecondSetAsideLeavesTheFirst) {
  dir_.Write("cache.db", "first");
  ExpectSetAsideAtOpen();
  const std::string first = std::exchange(aside_, aside_ + ".2");
  dir_.Write("cache.db", "second");
  ExpectSetAsideAtOpen();
  EXPECT_EQ(FileBytes(first), "first");
}

TEST_F(CorruptionTest, DamageThatAReadFindsIsSetAsideAndTheReadMisses) {
  RuinTable(path_, "entries");
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  EXPECT_THAT(cache->Find(BatchKey(1)), FindsNothing());
  ExpectGoesOnAfresh(*cache);
}

TEST_F(CorruptionTest, DamageThatAWriteFindsIsSetAsideAndTheWriteIsKept) {
  RuinTable(path_, "usage");
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  ASSERT_OK(cache->Put(BatchEntry(500), {}));
  EXPECT_THAT(ListedBatches(*cache), ElementsAre(500));
  ExpectGoesOnAfresh(*cache);
}

TEST_F(CorruptionTest, NothingIsCommittedBehindAHeaderDestroyedMeanwhile) {
  ASSERT_OK_AND_ASSIGN(auto cache, Open());
  OverwriteBytes(path_, 0, std::string(100, 'x'));
  ASSERT_OK(cache->Put(BatchEntry(500), {}));
  EXPECT_THAT(cache->Warnings(), ElementsAre(HasSubstr(aside_)));
  ASSERT_OK_AND_ASSIGN(cache, Open());
  EXPECT_THAT(ListedBatches(*cache), ElementsAre(500));
}

TEST_F(CorruptionTest, ToolsReportDamageAndLeaveTheFileWhereItIs) {
  RuinTable(path_, "entries");
  ASSERT_OK_AND_ASSIGN(const auto cache, Open(Access::kWrite));
  EXPECT_THAT(cache->Find(BatchKey(1)), Fails(Code::kDataLoss, "malformed"));
  EXPECT_THAT(cache->Put(BatchEntry(1), {}), Fails(Code::kDataLoss, path_));
  EXPECT_THAT(cache->CheckIntegrity(), Fails(Code::kDataLoss, path_));
  EXPECT_THAT(FileNames(dir_.path()), Each(Not(HasSubstr("corrupt"))));
}

TEST_F(CorruptionTest, TheOwnersCheckReportsTheDamageThatItSetsAside) {
  RuinTable(path_, "facts");
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  EXPECT_THAT(cache->CheckIntegrity(), Fails(Code::kDataLoss, "set aside"));
  ExpectGoesOnAfresh(*cache);
}

TEST_F(CorruptionTest, ThreadsThatFindTheSameDamageSetOneFileAside) {
  RuinTable(path_, "entries");
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int batch = 1; batch <= 8; ++batch) {
    threads.emplace_back([&, batch] {
      cache->Find(BatchKey(batch)).IgnoreError();
      EXPECT_OK(cache->Put(BatchEntry(batch), {}));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(cache->Count(), Yields(8U));
  EXPECT_THAT(cache->Warnings(), ElementsAre(HasSubstr(aside_)));
}

TEST_F(CorruptionTest, AReadErrorOfTheDiskIsNotCorruption) {
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  ASSERT_OK(cache->Count());
  {
    sqlite3_vfs* vfs = sqlite3_vfs_find(nullptr);
    const absl::Cleanup restore = [&] {
      vfs->xSetSystemCall(vfs, nullptr, nullptr);
    };
    // The first page still reads, so that connections get as far as a query.
    const auto fail = +[](int fd, void* to, size_t size, off_t at) -> ssize_t {
      if (at < 4096) return pread(fd, to, size, at);
      errno = EIO;
      return -1;
    };
    for (const char* call : {"pread", "pread64"}) {
      vfs->xSetSystemCall(vfs, call,
                          reinterpret_cast<sqlite3_syscall_ptr>(fail));
    }
    if (cache->Find(BatchKey(1)).ok()) {
      GTEST_SKIP() << "this SQLite does not read with pread";
    }
    EXPECT_THAT(cache->Find(BatchKey(1)),
                Fails(Code::kUnavailable, "Input/output error"));
    EXPECT_THAT(cache->Put(BatchEntry(1), {}),
                Fails(Code::kUnavailable, "Input/output error"));
    EXPECT_THAT(cache->CheckIntegrity(),
                Fails(Code::kUnavailable, "Input/output error"));
  }
  EXPECT_OK(cache->Put(BatchEntry(101), {}));
  EXPECT_THAT(cache->Count(), Yields(101U));
  EXPECT_THAT(cache->Warnings(), IsEmpty());
}

TEST_F(CorruptionTest, ADatabaseThatAnotherProgramLocksIsNotCorruption) {
  options_.lock_timeout = absl::Milliseconds(20);
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  ASSERT_OK_AND_ASSIGN(
      auto other, sql::Connection::Open(path_, sql::Connection::Mode::kWrite));
  ASSERT_OK(other.Transaction([&] {
    EXPECT_THAT(cache->Put(BatchEntry(101), {}),
                Fails(Code::kDeadlineExceeded, "locked"));
    return absl::OkStatus();
  }));
  EXPECT_OK(cache->Put(BatchEntry(101), {}));
  EXPECT_THAT(cache->Count(), Yields(101U));
}

}  // namespace
}  // namespace tunerd
