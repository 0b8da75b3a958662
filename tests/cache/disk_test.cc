// Full and read-only disks, and other users. Each test runs in a child, whose
// limits, mounts and user end with it.

#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "tests/cache/cache_fixture.h"
#include "tests/cache/child.h"

namespace tunerd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr uid_t kNobody = 65534;

bool EnterPrivateMountNamespace() {
  if (unshare(CLONE_NEWNS) != 0) {
    const std::string user = absl::StrCat("0 ", geteuid(), " 1");
    const std::string group = absl::StrCat("0 ", getegid(), " 1");
    const auto set = [](const std::string& name, const std::string& text) {
      return (std::ofstream("/proc/self/" + name) << text << std::flush).good();
    };
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 ||
        !set("setgroups", "deny") || !set("uid_map", user) ||
        !set("gid_map", group)) {
      return false;
    }
  }
  return mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

void LimitFileSize(rlim_t bytes) {
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit limit = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

void BecomeNobody() {
  if (setgroups(0, nullptr) != 0 || setgid(kNobody) != 0 ||
      setuid(kNobody) != 0) {
    Child::GiveUp();
  }
}

class DiskTest : public CacheFileTest {
 protected:
  static void InChild(const char* needs, const std::function<void()>& body) {
    const int status = Child(body).Wait();
    if (status == Child::kImpossible) GTEST_SKIP() << "needs " << needs;
    EXPECT_EQ(status, 0);
  }

  void OnSmallDisk(const std::function<void()>& body) {
    InChild("root or user namespaces, to mount a tmpfs", [&] {
      if (!EnterPrivateMountNamespace() ||
          mount("tmpfs", dir_.path().c_str(), "tmpfs", 0, "size=2m") != 0) {
        Child::GiveUp();
      }
      body();
    });
  }

  // Without root, taking the rights to write away comes to the same.
  void AsOtherUser(const std::function<void()>& body) {
    using std::filesystem::perms;
    for (const std::string& name : FileNames(dir_.path())) {
      std::filesystem::permissions(dir_ / name, perms{0444});
    }
    std::filesystem::permissions(dir_.path(), perms{0555});
    InChild("a second user", [&] {
      if (geteuid() == 0) BecomeNobody();
      body();
    });
    std::filesystem::permissions(dir_.path(), perms::owner_all);
  }

  void FillDisk() {
    EXPECT_FALSE(std::ofstream(dir_ / "ballast", std::ios::app)
                 << std::string(3 << 20, 'x') << std::flush);
  }
  void FreeDisk() { std::filesystem::remove(dir_ / "ballast"); }

  void Remount(int flags) {
    ASSERT_EQ(
        mount("tmpfs", dir_.path().c_str(), "tmpfs", MS_REMOUNT | flags, ""),
        0);
  }

  // Leaves entries 1 and 2, the second in the log alone.
  void FillAndCrash() {
    Fill(1);
    Child writer([&] {
      ASSERT_OK_AND_ASSIGN(const auto cache, Open());
      ASSERT_OK(cache->Put(BatchEntry(2), {}));
      raise(SIGKILL);
    });
    ASSERT_EQ(writer.Wait(), -SIGKILL);
  }

  static void ExpectReadsOnly(Cache& cache, uint64_t count, Code code) {
    EXPECT_THAT(cache.Put(BatchEntry(9), {}), Fails(code, cache.path()));
    EXPECT_THAT(cache.Warnings(), ElementsAre(HasSubstr("cannot be stored")));
    EXPECT_THAT(cache.Count(), Yields(count));
    EXPECT_THAT(cache.Find(BatchKey(9)), FindsNothing());
    if (count > 0) {
      EXPECT_THAT(cache.Find(BatchKey(1)), FindsEntry(BatchEntry(1)));
    }
  }

  // The daemon starts with a warning, reads, and writes once `repair` has run.
  void ExpectStartsAndRecovers(uint64_t count, Code code,
                               const std::function<void()>& repair) {
    ASSERT_OK_AND_ASSIGN(const auto cache, Open());
    EXPECT_THAT(cache->Warnings(), ElementsAre(HasSubstr("cannot be stored")));
    ExpectReadsOnly(*cache, count, code);
    repair();
    EXPECT_OK(cache->Put(BatchEntry(9), {}));
    EXPECT_THAT(cache->Count(), Yields(count + 1));
    EXPECT_THAT(cache->Warnings(), IsEmpty());
    EXPECT_OK(cache->CheckIntegrity());
  }
};

TEST_F(DiskTest, ADiskThatFillsLeavesHitsWorkingAlsoAcrossARestart) {
  OnSmallDisk([&] {
    ASSERT_OK_AND_ASSIGN(auto cache, Open());
    ASSERT_OK(cache->PutAll(BatchEntries(1, 2)));
    FillDisk();
    ExpectReadsOnly(*cache, 2, Code::kResourceExhausted);
    cache.reset();
    FillDisk();
    ASSERT_OK_AND_ASSIGN(cache, Open());
    EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 2));
  });
}

TEST_F(DiskTest, ADaemonStartsOnAFullDisk) {
  OnSmallDisk([&] {
    Fill(2);
    FillDisk();
    ExpectStartsAndRecovers(2, Code::kResourceExhausted, [&] { FreeDisk(); });
  });
}

TEST_F(DiskTest, ADaemonWithNoCacheYetStartsOnAFullDisk) {
  OnSmallDisk([&] {
    FillDisk();
    ExpectStartsAndRecovers(0, Code::kResourceExhausted, [&] { FreeDisk(); });
  });
}

TEST_F(DiskTest, ADaemonStartsWhereNotEvenTheShmCanGrow) {
  FillAndCrash();
  InChild("RLIMIT_FSIZE", [&] {
    LimitFileSize(0);
    ExpectStartsAndRecovers(2, Code::kResourceExhausted,
                            [] { LimitFileSize(RLIM_INFINITY); });
  });
}

TEST_F(DiskTest, ADaemonStartsOnAReadOnlyDiskAndSeesWhatIsInTheLog) {
  OnSmallDisk([&] {
    FillAndCrash();
    Remount(MS_RDONLY);
    ExpectStartsAndRecovers(2, Code::kPermissionDenied, [&] { Remount(0); });
  });
}

TEST_F(DiskTest, ADaemonStartsOnAReadOnlyDiskThatHasTheDatabaseAlone) {
  OnSmallDisk([&] {
    Fill(2);
    for (const char* suffix : {"-wal", "-shm", ".tunerd-lock"}) {
      ASSERT_TRUE(std::filesystem::remove(path_ + suffix));
    }
    Remount(MS_RDONLY);
    ExpectStartsAndRecovers(2, Code::kPermissionDenied, [&] { Remount(0); });
  });
}

TEST_F(DiskTest, ADaemonWithNoCacheYetStartsOnAReadOnlyDisk) {
  path_ = dir_ / "new/cache.db";
  OnSmallDisk([&] {
    Remount(MS_RDONLY);
    ExpectStartsAndRecovers(0, Code::kPermissionDenied, [&] { Remount(0); });
  });
}

TEST_F(DiskTest, AnotherUserReadsAfterACleanStop) {
  Fill(2);
  AsOtherUser([&] {
    ASSERT_OK_AND_ASSIGN(const auto cache, Open(Access::kRead));
    EXPECT_THAT(ListedBatches(*cache), ElementsAre(1, 2));
  });
}

TEST_F(DiskTest, AnotherUserReadsAfterACrashAndCannotWrite) {
  FillAndCrash();
  AsOtherUser([&] {
    ASSERT_OK_AND_ASSIGN(const auto cache, Open(Access::kWrite));
    ExpectReadsOnly(*cache, 2, Code::kPermissionDenied);
  });
}

TEST_F(DiskTest, ADaemonRefusesAPathThatItMayNotCreate) {
  AsOtherUser([&] {
    EXPECT_THAT(Open(), Fails(Code::kPermissionDenied, "Permission denied"));
  });
}

TEST_F(DiskTest, WhatRootsToolCreatesDoesNotShutTheDaemonOut) {
  Fill(1);
  const TempDir state;
  path_ = state.Write("cache.db", FileBytes(path_));
  if (geteuid() != 0 || chown(state.path().c_str(), kNobody, kNobody) != 0 ||
      chown(path_.c_str(), kNobody, kNobody) != 0) {
    GTEST_SKIP() << "needs root and a second user";
  }
  {
    ASSERT_OK_AND_ASSIGN(const auto tool, Open(Access::kWrite));
    ASSERT_OK(tool->Put(BatchEntry(2), {}));
  }
  InChild("a second user", [&] {
    BecomeNobody();
    Fill(3);
  });
}

}  // namespace
}  // namespace tunerd
