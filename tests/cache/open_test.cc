// Which files are created, opened and refused.

#include <sys/stat.h>

#include <filesystem>
#include <map>

#include "absl/strings/match.h"
#include "base/file_system.h"
#include "tests/cache/cache_fixture.h"

// The linker sends statfs here, so that a folder named "nfs" seems mounted.
extern "C" int __real_statfs(const char* path, struct statfs* info);
extern "C" int __wrap_statfs(const char* path, struct statfs* info) {
  const int result = __real_statfs(path, info);
  if (result == 0 && absl::EndsWith(path, "/nfs")) info->f_type = 0x6969;
  return result;
}

namespace tunerd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class OpenTest : public CacheFileTest {
 protected:
  // The -shm is shared memory, in which every reader leaves marks.
  std::map<std::string, std::string> Files() const {
    std::map<std::string, std::string> files;
    for (const std::string& name : FileNames(dir_.path())) {
      files[name] = absl::EndsWith(name, "-shm") ? "" : FileBytes(dir_ / name);
    }
    return files;
  }

  void ExpectRefusedUntouched(const std::string& why) {
    const auto before = Files();
    for (const Access access : {Access::kOwn, Access::kWrite, Access::kRead}) {
      EXPECT_THAT(Open(access), Fails(Code::kFailedPrecondition, why));
      EXPECT_TRUE(Files() == before)
          << testing::PrintToString(FileNames(dir_.path()));
    }
  }
};

TEST_F(OpenTest, TheOwnerCreatesMissingFoldersAndToolsCreateNothing) {
  path_ = dir_ / "a/b/cache.db";
  EXPECT_THAT(Open(Access::kRead), Fails(Code::kNotFound, path_));
  EXPECT_THAT(Open(Access::kWrite), Fails(Code::kNotFound, path_));
  EXPECT_THAT(FileNames(dir_.path()), IsEmpty());

  Fill(1);
  EXPECT_THAT(FileNames(dir_ / "a/b"),
              ElementsAre("cache.db", "cache.db-shm", "cache.db-wal",
                          "cache.db.tunerd-lock"));
  EXPECT_THAT(RunSql(path_, "PRAGMA journal_mode"), ElementsAre("wal"));
}

TEST_F(OpenTest, OnlyTheOwnerTakesAnEmptyFile) {
  dir_.Write("cache.db", "");
  EXPECT_THAT(Open(Access::kWrite), Fails(Code::kFailedPrecondition, "empty"));
  Fill(1);
  EXPECT_OK(Open(Access::kWrite));
}

TEST_F(OpenTest, AnyFileNameIsJustAName) {
  path_ = dir_ / "file:a b?mode=memory#%41";
  Fill(1);
  EXPECT_GT(std::filesystem::file_size(path_), 0U);
}

TEST_F(OpenTest, ALinkSharesTheFileAndTheLockOfItsTarget) {
  std::filesystem::create_directory(dir_ / "real");
  std::filesystem::create_symlink("real/target.db", path_);
  Fill(1);
  EXPECT_THAT(FileNames(dir_.path()), ElementsAre("cache.db", "real"));
  EXPECT_TRUE(std::filesystem::exists(dir_ / "real/target.db.tunerd-lock"));
}

TEST_F(OpenTest, APathThatCannotBeAFileIsAnErrorThatSaysWhy) {
  path_ = "";
  EXPECT_THAT(Open(), Fails(Code::kInvalidArgument, "names no file"));
  path_ = dir_.path();
  EXPECT_THAT(Open(), Fails(Code::kFailedPrecondition, "a folder"));
  path_ = dir_ / "pipe";
  ASSERT_EQ(mkfifo(path_.c_str(), 0600), 0);
  EXPECT_THAT(Open(), Fails(Code::kFailedPrecondition, "pipe or socket"));
  path_ = dir_.Write("file", "text") + "/cache.db";
  EXPECT_THAT(Open(), Fails(Code::kUnavailable, "Not a directory"));
  path_ = dir_ / std::string(1000, 'x');
  EXPECT_THAT(Open(), Fails(Code::kUnavailable, "too long"));
}

TEST_F(OpenTest, ATextFileIsRefusedUntouched) {
  for (const char* text : {"x", "dtype,input\nf16,32x64x56x56\n"}) {
    dir_.Write("cache.db", text);
    ExpectRefusedUntouched("not tunerd's");
  }
}

TEST_F(OpenTest, AnotherProgramsDatabaseIsRefusedUntouched) {
  RunSql(path_, "CREATE TABLE entries (theirs)");
  ExpectRefusedUntouched("another program's");
  RunSql(path_, "PRAGMA journal_mode = WAL");
  ExpectRefusedUntouched("another program's");
  dir_.Write("cache.db-shm", "too short for an index");
  ExpectRefusedUntouched("another program");
  dir_.Write("cache.db.tunerd-lock", "");
  ExpectRefusedUntouched("another program's");
}

TEST_F(OpenTest, ANewerSchemaIsRefusedUntouched) {
  Fill(1);
  RunSql(path_, "PRAGMA user_version = 1000");
  ExpectRefusedUntouched("newer tunerd");  // It is in the log alone.
  RunSql(path_, "PRAGMA wal_checkpoint(TRUNCATE)");
  ExpectRefusedUntouched("newer tunerd");
}

TEST_F(OpenTest, ARunningDaemonStopsUsingAFileThatANewerOneMigrated) {
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  ASSERT_OK(cache->Count());
  RunSql(path_, "PRAGMA user_version = 1000");
  EXPECT_THAT(cache->Count(), Fails(Code::kFailedPrecondition, "newer"));
  EXPECT_THAT(cache->Put(BatchEntry(1), {}),
              Fails(Code::kFailedPrecondition, "newer"));
  EXPECT_THAT(cache->Warnings(), ElementsAre(HasSubstr("newer")));
}

TEST_F(OpenTest, ANetworkFileSystemIsRefusedWithTheFix) {
  std::filesystem::create_directory(dir_ / "nfs");
  path_ = dir_ / "nfs/not/there/yet.db";
  EXPECT_TRUE(IsNetworkFileSystem(path_));
  EXPECT_FALSE(IsNetworkFileSystem(dir_ / "not/there/yet.db"));
  EXPECT_THAT(Open(), Fails(Code::kFailedPrecondition, "TUNERD_REMOTE"));

  path_ = dir_ / "link.db";
  std::filesystem::create_symlink("nfs/cache.db", path_);
  EXPECT_THAT(Open(), Fails(Code::kFailedPrecondition, "local disk"));
  EXPECT_THAT(FileNames(dir_ / "nfs"), IsEmpty());
}

TEST_F(OpenTest, AReaderChangesNothingAndCannotWrite) {
  Fill(2);
  const auto before = Files();
  {
    ASSERT_OK_AND_ASSIGN(const auto cache, Open(Access::kRead));
    EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 2));
    EXPECT_THAT(cache->Put(BatchEntry(3), {}),
                Fails(Code::kPermissionDenied, "reading only"));
    EXPECT_THAT(
        cache->Clear(Parse<v1::ClearRequest>("all: true dry_run: true")),
        Yields(2U));
  }
  EXPECT_TRUE(Files() == before);
}

TEST_F(OpenTest, AfterACleanStopTheOneFileHoldsEverything) {
  Fill(2);
  const TempDir elsewhere;
  path_ = elsewhere.Write("copy.db", FileBytes(path_));
  ASSERT_OK_AND_ASSIGN(const auto reader, Open(Access::kRead));
  EXPECT_THAT(ListedBatches(*reader), ElementsAre(1, 2));
  EXPECT_THAT(FileNames(elsewhere.path()), ElementsAre("copy.db"));

  // The reader must not stay blind to a log that appears later.
  ASSERT_OK_AND_ASSIGN(const auto owner, Open());
  ASSERT_OK(owner->Put(BatchEntry(3), {}));
  EXPECT_THAT(ListedBatches(*reader), ElementsAre(1, 2, 3));
}

TEST_F(OpenTest, ADaemonWhoseFileOrFolderIsDeletedStartsANewOne) {
  path_ = dir_ / "state/cache.db";
  ASSERT_OK_AND_ASSIGN(const auto first, Open());
  ASSERT_OK_AND_ASSIGN(const auto second, Open());
  for (const std::string& doomed : {path_, dir_ / "state"}) {
    ASSERT_OK(first->Put(BatchEntry(1), {}));
    ASSERT_THAT(second->Find(BatchKey(1)), FindsEntry(BatchEntry(1)));
    std::filesystem::remove_all(doomed);

    EXPECT_THAT(second->Find(BatchKey(1)), FindsNothing());
    ASSERT_OK(second->Put(BatchEntry(2), {}));
    ASSERT_OK(first->Put(BatchEntry(3), {}));
    EXPECT_THAT(ListedBatches(*second), ElementsAre(2, 3));
    EXPECT_OK(first->CheckIntegrity());
  }
}

}  // namespace
}  // namespace tunerd
