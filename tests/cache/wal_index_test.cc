// The -shm and lock files: who may hold them, and what happens when the -shm is
// damaged.

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <memory>
#include <string>

#include "cache/database.h"
#include "tests/cache/cache_fixture.h"
#include "tests/cache/child.h"

namespace tunerd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class WalIndexTest : public CacheFileTest {
 protected:
  std::string Index() const { return path_ + "-shm"; }

  // Stops itself after each entry that it stores, from batch size `first` on.
  std::unique_ptr<Child> StartOtherDaemon(int64_t first) {
    auto child = std::make_unique<Child>([this, first] {
      ASSERT_OK_AND_ASSIGN(const auto cache, Open());
      for (int64_t batch = first;; ++batch) {
        ASSERT_OK(cache->Put(BatchEntry(batch), {}));
        raise(SIGSTOP);
      }
    });
    EXPECT_TRUE(child->AwaitStop());
    return child;
  }

  static void Step(Child& child) {
    child.Continue();
    ASSERT_TRUE(child.AwaitStop());
  }
};

// The parameter is the size to which the -shm is cut, or -1 to delete it.
class DamagedWalIndexTest : public WalIndexTest,
                            public testing::WithParamInterface<int> {
 protected:
  void Damage() {
    ASSERT_EQ(GetParam() < 0 ? unlink(Index().c_str())
                             : truncate(Index().c_str(), GetParam()),
              0);
  }
};

INSTANTIATE_TEST_SUITE_P(Sizes, DamagedWalIndexTest,
                         testing::Values(-1, 0, 100, 4096, 20000));

TEST_P(DamagedWalIndexTest, RunningDaemonsGoOnAndLoseNothing) {
  const std::unique_ptr<Child> other = StartOtherDaemon(1);
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  ASSERT_OK(cache->Put(BatchEntry(11), {}));
  Damage();
  EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 11));
  Step(*other);
  EXPECT_OK(cache->Put(BatchEntry(12), {}));
  Step(*other);
  EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 11, 2, 12, 3));
  EXPECT_OK(cache->CheckIntegrity());
  EXPECT_THAT(cache->Warnings(), ElementsAre(HasSubstr("-shm")));
}

TEST_P(DamagedWalIndexTest, ADaemonStartsBesideOneThatHasItOpen) {
  const std::unique_ptr<Child> other = StartOtherDaemon(1);
  Step(*other);
  Damage();
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 2));
  EXPECT_OK(cache->Put(BatchEntry(11), {}));
  Step(*other);
  EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 2, 11, 3));
  EXPECT_OK(cache->CheckIntegrity());
}

TEST_P(DamagedWalIndexTest, AStopAndAStartLoseNothing) {
  ASSERT_OK_AND_ASSIGN(auto cache, Open());
  ASSERT_OK(cache->Put(BatchEntry(1), {}));
  Damage();
  cache.reset();
  ASSERT_OK_AND_ASSIGN(cache, Open());
  EXPECT_THAT(ListedBatches(*cache), ElementsAre(1));
}

class OtherUserTest : public WalIndexTest {
 protected:
  void SetUp() override {
    if (Child([] { BecomeReader(); }).Wait() != 0) {
      GTEST_SKIP() << "needs root and a second user";
    }
    ASSERT_EQ(chmod(dir_.path().c_str(), 0755), 0);
    Fill(1);
    ASSERT_EQ(chmod(path_.c_str(), 0644), 0);
    ASSERT_EQ(chmod((path_ + "-wal").c_str(), 0644), 0);
  }

  static void BecomeReader() {
    constexpr uid_t kReader = 65534;
    if (geteuid() != 0 || setgroups(0, nullptr) != 0 || setgid(kReader) != 0 ||
        setuid(kReader) != 0) {
      Child::GiveUp();
    }
  }
};

TEST_F(OtherUserTest, LockingEveryFileThatCanBeReadStopsNoWrite) {
  // As an earlier release left them.
  for (const std::string& name : FileNames(dir_.path())) {
    ASSERT_EQ(chmod((dir_ / name).c_str(), 0644), 0);
  }
  const std::unique_ptr<Child> daemon = StartOtherDaemon(2);
  Child reader([&] {
    BecomeReader();
    for (const std::string& name : FileNames(dir_.path())) {
      struct flock all = {.l_type = F_RDLCK};
      fcntl(open((dir_ / name).c_str(), O_RDONLY), F_SETLK, &all);
    }
    raise(SIGSTOP);
  });
  ASSERT_TRUE(reader.AwaitStop());
  Step(*daemon);
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  EXPECT_OK(cache->Put(BatchEntry(4), {}));
}

TEST_F(OtherUserTest, AReaderSeesEachCommitOfARunningDaemon) {
  const std::unique_ptr<Child> daemon = StartOtherDaemon(2);
  Child reader([&] {
    BecomeReader();
    ASSERT_OK_AND_ASSIGN(const auto cache, Open(Access::kRead));
    EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 2));
    raise(SIGSTOP);
    EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 2, 3));
    EXPECT_OK(cache->CheckIntegrity());
  });
  ASSERT_TRUE(reader.AwaitStop());
  Step(*daemon);
  reader.Continue();
  EXPECT_EQ(reader.Wait(), 0);
}

TEST_F(OtherUserTest, AReadThatACheckpointOvertakesIsRepeated) {
  Child reader([&] {
    BecomeReader();
    options_.access = Access::kRead;
    ASSERT_OK_AND_ASSIGN(const auto database,
                         Database::Open(path_, options_, CacheMigrations()));
    int runs = 0;
    EXPECT_THAT(database->Read([&](sql::Connection& db) {
      auto count = db.Integer("SELECT count(*) FROM entries");
      if (++runs == 1) raise(SIGSTOP);
      return count;
    }),
                Yields(3));
  });
  ASSERT_TRUE(reader.AwaitStop());
  Fill(3);
  reader.Continue();
  EXPECT_EQ(reader.Wait(), 0);
}

}  // namespace
}  // namespace tunerd
