// The shared tier on folders and servers as sites really set them up.

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "cache/remote/tier.h"
#include "tests/cache/remote/fixture_entry.h"
#include "tests/cache/remote/redis.h"
#include "tests/host/machine.h"

namespace tunerd::remote {
namespace {

class TierFaults : public testing::Test {
 protected:
  // Its clock stands still, so a pause lasts until the test ends it.
  std::unique_ptr<Tier> Open(const std::string& url,
                             const std::string& password_file = "") const {
    return Tier::Open({url, password_file, absl::Minutes(1), &clock_}).value();
  }

  absl::Status Publish(Tier& tier) const {
    return tier.Offer(ours_, Tier::Tie::kNewcomer).status();
  }

  // `tier` has the entry, and has just refused a write.
  void ExpectOnlyWritesPause(Tier& tier) const {
    EXPECT_TRUE(tier.Fetch(key_).value_or(std::nullopt));
    EXPECT_FALSE(tier.Lease(key_, kTtl).ok());
    EXPECT_EQ(tier.failures(), 1);
    EXPECT_THAT(tier.Warnings(),
                testing::ElementsAre(testing::HasSubstr("only read")));
  }

  // The modes of a tier's new folder and of its entry's file.
  std::vector<mode_t> ModesUnder(mode_t parent, mode_t mask) const {
    const TempDir dir;
    chmod(dir.path().c_str(), parent);
    const mode_t before = umask(mask);
    EXPECT_OK(Publish(*Open("file://" + dir / "tier")));
    umask(before);
    const auto mode = [](const std::filesystem::path& path) {
      return static_cast<mode_t>(std::filesystem::status(path).permissions());
    };
    return {mode(dir / "tier"),
            mode(std::filesystem::directory_iterator(dir / "tier")->path())};
  }

  static constexpr absl::Duration kTtl = absl::Minutes(5);
  FakeClock clock_;
  const Tier::Shared ours_ = FixtureEntry();
  const v1::Key key_ = ours_.entry.key();
  Redis redis_;
};

TEST_F(TierFaults, AFullFolderIsStillReadAndIsWrittenOnceItHasRoom) {
  const TempDir dir;
  const auto tier = Open("file://" + dir.path());
  ASSERT_OK(Publish(*tier));
  absl::Status refused;
  {
    rlimit room = {};
    getrlimit(RLIMIT_FSIZE, &room);
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    const absl::Cleanup restore = [&] {
      setrlimit(RLIMIT_FSIZE, &room);
      std::signal(SIGXFSZ, handler);
    };
    const rlimit none = {0, room.rlim_max};
    setrlimit(RLIMIT_FSIZE, &none);
    refused = Publish(*tier);
  }
  ASSERT_FALSE(refused.ok());
  ExpectOnlyWritesPause(*tier);
  clock_.Advance(CircuitBreaker::kFirstPause);
  EXPECT_OK(Publish(*tier));
}

TEST_F(TierFaults, AFullRedisIsStillReadAndCanBeCleared) {
  ASSERT_OK(redis_.Start());
  const auto tier = Open(redis_.url());
  ASSERT_OK(Publish(*tier));
  ASSERT_EQ(redis_.Command({"CONFIG", "SET", "maxmemory", "1"}), "OK\n");
  ASSERT_THAT(Publish(*tier),
              Fails(absl::StatusCode::kFailedPrecondition, "maxmemory"));
  ExpectOnlyWritesPause(*tier);
  EXPECT_EQ(tier->Clear(Parse<v1::ClearRequest>("all: true")).value_or(0), 1);
}

TEST_F(TierFaults, AnEvictedEntryIsAbsentAndCanBePublishedAgain) {
  ASSERT_OK(redis_.Start({"--maxmemory-policy", "allkeys-lru"}));
  const auto tier = Open(redis_.url());
  ASSERT_OK(Publish(*tier));
  redis_.Command({"CONFIG", "SET", "maxmemory", "1"});
  ASSERT_TRUE(BecomesTrue([&] { return redis_.Command({"DBSIZE"}) == "0\n"; }));
  redis_.Command({"CONFIG", "SET", "maxmemory", "0"});
  EXPECT_FALSE(tier->Fetch(key_).value());
  EXPECT_OK(Publish(*tier));
  EXPECT_TRUE(tier->Fetch(key_).value());
}

TEST_F(TierFaults, WhatIsCreatedInAGroupsFolderIsSharedWithTheGroup) {
  EXPECT_THAT(ModesUnder(02775, 022), testing::ElementsAre(02775, 0644));
  EXPECT_THAT(ModesUnder(02770, 077), testing::ElementsAre(02770, 0640));
}

TEST_F(TierFaults, WhatIsCreatedInAnyOtherFolderFollowsTheUmask) {
  EXPECT_THAT(ModesUnder(01777, 022), testing::ElementsAre(0755, 0644));
  EXPECT_THAT(ModesUnder(02755, 077), testing::ElementsAre(02700, 0600));
}

TEST_F(TierFaults, ALeaseThatExpiresFarAheadIsIgnored) {
  ASSERT_OK(redis_.Start());
  for (const std::string& url : {redis_.url(), "file://" + redis_ / "tier"}) {
    ASSERT_TRUE(Open(url)->Lease(key_, absl::Hours(1)).value());
    EXPECT_TRUE(Open(url)->Lease(key_, kTtl).value()) << url;
    EXPECT_FALSE(Open(url)->Lease(key_, kTtl).value()) << url;
  }
}

TEST_F(TierFaults, ALeaseInRedisThatNeverExpiresIsIgnored) {
  ASSERT_OK(redis_.Start());
  ASSERT_TRUE(Open(redis_.url())->Lease(key_, kTtl).value());
  std::string lease = redis_.Command({"KEYS", "tunerd:lease:*"});
  absl::StripAsciiWhitespace(&lease);
  ASSERT_EQ(redis_.Command({"PERSIST", lease}), "1\n");
  EXPECT_TRUE(Open(redis_.url())->Lease(key_, kTtl).value());
}

TEST_F(TierFaults, RedisClusterIsNamedAsTheCause) {
  // All slots belong to another node. It has no address, so nothing calls it.
  redis_.Write("nodes.conf",
               absl::StrCat(std::string(40, 'a'),
                            " :0@0 myself,master - 0 0 0 connected\n",
                            std::string(40, 'b'),
                            " :0@0 master,noaddr - 0 0 1 connected 0-16383\n"));
  const std::string port = absl::StrCat(FreeLoopbackPort());
  ASSERT_OK(
      redis_.Start({"--cluster-enabled", "yes", "--bind", "127.0.0.1", "--port",
                    port, "--cluster-port", absl::StrCat(FreeLoopbackPort())}));
  const auto names = [](const std::string& error) {
    return testing::AllOf(Fails(absl::StatusCode::kFailedPrecondition,
                                "Redis Cluster is not supported"),
                          Fails(absl::StatusCode::kFailedPrecondition, error));
  };
  // The cluster is down at first.
  EXPECT_THAT(Open(redis_.url())->Fetch(key_), names(""));
  EXPECT_TRUE(BecomesTrue([&] {
    return testing::Value(Open(redis_.url())->Fetch(key_), names("MOVED"));
  }));
  EXPECT_THAT(Open("redis://127.0.0.1:" + port + "/1")->Fetch(key_),
              names("SELECT"));
}

TEST_F(TierFaults, APasswordFileMayHaveAnyLineEndButMustHaveAnEnd) {
  ASSERT_OK(redis_.Start({"--requirepass", "sesame"}));
  for (const char* text : {"sesame", "sesame\r\n", "sesame\rnote\r"}) {
    EXPECT_OK(Open(redis_.url(), redis_.Write("password", text))->Fetch(key_));
  }
  EXPECT_THAT(Open(redis_.url(), "/dev/zero")->Fetch(key_),
              Fails(absl::StatusCode::kFailedPrecondition, "at most 4096"));
}

}  // namespace
}  // namespace tunerd::remote
