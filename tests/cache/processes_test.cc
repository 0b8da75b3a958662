// Several processes on one file, some of which are stopped or killed.

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "absl/time/clock.h"
#include "cache/database.h"
#include "tests/cache/cache_fixture.h"
#include "tests/cache/child.h"

namespace tunerd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr int kWriters = 4;

// For each writer, how many of its Puts returned OK. Children share these.
class Acknowledged {
 public:
  Acknowledged()
      : counts_(new(mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Counts()) {}
  Acknowledged(const Acknowledged&) = delete;
  Acknowledged& operator=(const Acknowledged&) = delete;
  ~Acknowledged() { munmap(counts_, sizeof(Counts)); }

  std::atomic<int64_t>& operator[](int writer) { return (*counts_)[writer]; }

  // Waits until the writer has `more` than now. False if it takes too long.
  bool Await(int writer, int64_t more) {
    const int64_t target = (*this)[writer] + more;
    const absl::Time deadline = absl::Now() + absl::Seconds(60);
    while ((*this)[writer] < target && absl::Now() < deadline) {
      absl::SleepFor(absl::Milliseconds(1));
    }
    return (*this)[writer] >= target;
  }

 private:
  using Counts = std::array<std::atomic<int64_t>, kWriters>;
  Counts* const counts_;
};

class ProcessesTest : public CacheFileTest {
 protected:
  ProcessesTest() { options_.lock_timeout = absl::Seconds(60); }

  static int Kills() {
    const char* all = std::getenv("TUNERD_LONG_TESTS");
    return all != nullptr && absl::string_view(all) == "1" ? 200 : 20;
  }

  static v1::Entry NthEntry(int writer, int64_t n) {
    return BatchEntry(1000 + n * kWriters + writer);
  }

  // It writes until it is killed. The plans are there to bring checkpoints
  // about, and so is closing the cache now and then.
  std::unique_ptr<Child> StartWriter(int writer) {
    return std::make_unique<Child>([this, writer] {
      const v1::Plan plan = PlanOf(std::string(100'000, 'p'));
      for (;;) {
        ASSERT_OK_AND_ASSIGN(const auto cache, Open());
        for (int i = 0; i < 50; ++i, ++acknowledged_[writer]) {
          ASSERT_OK(
              cache->Put(NthEntry(writer, acknowledged_[writer]), {plan}));
        }
      }
    });
  }

  void ExpectStored(Cache& cache, int writer, int64_t from) {
    for (int64_t n = from; n < acknowledged_[writer]; ++n) {
      const v1::Entry entry = NthEntry(writer, n);
      ASSERT_THAT(cache.Find(entry.key()), FindsEntry(entry));
      ASSERT_OK_AND_ASSIGN(const auto plans, cache.Plans(entry.key()));
      ASSERT_EQ(plans.size(), 1U);
    }
  }

  // It stops itself in the middle of a transaction that deletes everything.
  std::unique_ptr<Child> StartStoppingWriter() {
    return std::make_unique<Child>([this] {
      ASSERT_OK_AND_ASSIGN(const auto database,
                           Database::Open(path_, options_, CacheMigrations()));
      ASSERT_OK(database->Write([](sql::Connection& db) {
        absl::Status deleted = db.Run("DELETE FROM entries");
        raise(SIGSTOP);
        return deleted;
      }));
    });
  }

  // The moment of a kill is the test's input, not a wait.
  void LetRunForUpTo(absl::Duration most) {
    absl::SleepFor(most * std::uniform_real_distribution<>()(random_));
  }

  Acknowledged acknowledged_;
  std::mt19937 random_{5};  // Seeded, so that runs choose alike.
};

TEST_F(ProcessesTest, KillsAtRandomLoseNothingThatWasAcknowledged) {
  std::array<std::unique_ptr<Child>, kWriters> writers;
  for (int i = 0; i < kWriters; ++i) writers[i] = StartWriter(i);
  for (int kill = 0; kill < Kills(); ++kill) {
    const int victim = static_cast<int>(random_() % kWriters);
    ASSERT_TRUE(acknowledged_.Await(victim, 1));
    LetRunForUpTo(absl::Milliseconds(30));
    // Now and then all go, and the next to start must recover the log.
    const auto dies = [&](int i) { return i == victim || kill % 5 == 4; };
    for (int i = 0; i < kWriters; ++i) {
      if (!dies(i)) continue;
      ASSERT_EQ(writers[i]->Kill(), -SIGKILL);
    }
    for (int i = 0; i < kWriters; ++i) {
      if (dies(i)) writers[i] = StartWriter(i);
    }
  }
  for (const auto& writer : writers) ASSERT_EQ(writer->Kill(), -SIGKILL);

  ASSERT_OK_AND_ASSIGN(const auto cache, Open(Access::kRead));
  EXPECT_OK(cache->CheckIntegrity());
  for (int i = 0; i < kWriters; ++i) ExpectStored(*cache, i, 0);
  EXPECT_THAT(cache->Count(), Yields(ListedBatches(*cache).size()));
}

TEST_F(ProcessesTest, AKillWhileTheFileIsCreatedLeavesOneThatOpens) {
  const absl::Time start = absl::Now();
  Fill(0);
  const absl::Duration creation = absl::Now() - start;
  for (int kill = 0; kill < Kills(); ++kill) {
    path_ = dir_ / absl::StrCat(kill, ".db");
    {
      const Child creator([&] { Fill(0); });
      LetRunForUpTo(creation);
    }
    ASSERT_OK_AND_ASSIGN(const auto cache, Open());
    EXPECT_OK(cache->Put(BatchEntry(1), {}));
    EXPECT_OK(cache->CheckIntegrity());
    EXPECT_THAT(cache->Warnings(), IsEmpty());
  }
}

TEST_F(ProcessesTest, AStoppedHolderOfTheLockDelaysNeitherStartNorReads) {
  Fill(2);
  const std::unique_ptr<Child> holder = StartStoppingWriter();
  ASSERT_TRUE(holder->AwaitStop());

  options_.lock_timeout = absl::Milliseconds(50);
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  EXPECT_THAT(cache->Put(BatchEntry(3), {}),
              Fails(Code::kDeadlineExceeded, "cache.db.tunerd-lock"));
  EXPECT_THAT(cache->Warnings(), ElementsAre(HasSubstr("stopped")));
  EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 2));

  holder->Kill();
  EXPECT_OK(cache->Put(BatchEntry(3), {}));
  EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 2, 3));
  EXPECT_THAT(cache->Warnings(), IsEmpty());
}

TEST_F(ProcessesTest, OnlyTheFirstWriteWaitsOutAStuckLock) {
  options_.lock_timeout = absl::Seconds(2);
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  ASSERT_OK_AND_ASSIGN(const FileLock lock,
                       FileLock::ForWriting(path_, absl::Minutes(1)));
  ASSERT_FALSE(cache->Put(BatchEntry(1), {}).ok());
  const absl::Time began = Clock::Steady().Now();
  EXPECT_THAT(cache->Put(BatchEntry(1), {}),
              Fails(Code::kDeadlineExceeded, "tunerd-lock"));
  EXPECT_LT(Clock::Steady().Now() - began, options_.lock_timeout);
}

TEST_F(ProcessesTest, ADaemonThatCannotGetTheLockClosesWithoutACheckpoint) {
  Child holder([&] {
    raise(SIGSTOP);
    ASSERT_OK_AND_ASSIGN(const FileLock lock,
                         FileLock::ForWriting(path_, options_.lock_timeout));
    raise(SIGSTOP);
  });
  ASSERT_TRUE(holder.AwaitStop());
  ASSERT_OK_AND_ASSIGN(auto cache, Open());
  ASSERT_OK(cache->Put(BatchEntry(1), {}));
  holder.Continue();
  ASSERT_TRUE(holder.AwaitStop());

  const auto size = std::filesystem::file_size(path_);
  cache.reset();
  EXPECT_EQ(std::filesystem::file_size(path_), size);
  ASSERT_OK_AND_ASSIGN(cache, Open(Access::kRead));
  EXPECT_THAT(ListedBatches(*cache), ElementsAre(1));
}

TEST_F(ProcessesTest, AWriterFollowsWhenAnotherProcessSetsTheFileAside) {
  Fill(1);
  RuinTable(path_, "facts");  // The writer never looks there.
  const std::unique_ptr<Child> writer = StartWriter(0);
  ASSERT_TRUE(acknowledged_.Await(0, 5));

  ASSERT_OK_AND_ASSIGN(const auto bystander, Open(Access::kRead));
  ASSERT_THAT(bystander->Find(BatchKey(1)), FindsEntry(BatchEntry(1)));
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  ASSERT_THAT(cache->CheckIntegrity(), Fails(Code::kDataLoss, "set aside"));
  // One Put may have been committed before, and be counted only now.
  const int64_t first_after = acknowledged_[0] + 1;
  ASSERT_TRUE(acknowledged_.Await(0, 10));
  ASSERT_EQ(writer->Kill(), -SIGKILL);

  EXPECT_THAT(bystander->Find(BatchKey(1)), FindsNothing());
  ExpectStored(*bystander, 0, first_after);
  EXPECT_OK(cache->CheckIntegrity());
  EXPECT_THAT(cache->Warnings(), ElementsAre(HasSubstr("set aside")));
}

TEST_F(ProcessesTest, NoConnectionOpensWhileTheFilesAreRenamed) {
  Fill(1);
  options_.lock_timeout = absl::Milliseconds(20);
  ASSERT_OK_AND_ASSIGN(const FileLock renaming,
                       FileLock::ForReplacing(path_, options_.lock_timeout));
  EXPECT_THAT(Open(Access::kRead), Fails(Code::kDeadlineExceeded, "lock"));
}

}  // namespace
}  // namespace tunerd
