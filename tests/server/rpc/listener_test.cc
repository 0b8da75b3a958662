// The daemon stays reachable, whatever happens to its descriptors and sockets.

#include <sys/resource.h>

#include <filesystem>
#include <vector>

#include "absl/strings/match.h"
#include "host/files.h"
#include "host/paths.h"
#include "host/unix_socket.h"
#include "host/user_daemon.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

class ListenerTest : public testing::Test {
 protected:
  void StartWithFewDescriptors() {
    daemon_.wrapper = {"prlimit", "--nofile=128"};
    ASSERT_OK(daemon_.Start());
  }

  // Each is accepted by the time a later connection is answered.
  std::vector<UniqueFd> OpenIdleConnections(int count) {
    std::vector<UniqueFd> idle;
    EXPECT_TRUE(BecomesTrue([&] {
      while (std::ssize(idle) < count) {
        absl::StatusOr<UniqueFd> fd = ConnectUnix(daemon_.socket());
        if (!fd.ok()) return false;
        idle.push_back(*std::move(fd));
      }
      return true;
    }));
    return idle;
  }

  absl::Status CallOnANewConnection() {
    return Connection(daemon_.socket()).GetStatus(kPatience).status();
  }

  bool AwaitLog(const std::string& text) {
    return BecomesTrue([&] { return absl::StrContains(daemon_.log(), text); });
  }

  DaemonProcess daemon_;
};

TEST_F(ListenerTest, MoreIdleConnectionsThanDescriptorsStopNoCallAndNoSweep) {
  StartWithFewDescriptors();
  daemon_.Set(Cue::kHold);
  // Tune is not repeated on a new connection, as Decide would be.
  auto tuning =
      std::async(std::launch::async, [&] { return TuneOne(daemon_, 1); });
  ASSERT_TRUE(daemon_.AwaitOpened(1));

  std::vector<UniqueFd> idle = OpenIdleConnections(400);
  EXPECT_OK(CallOnANewConnection());
  daemon_.Set(Cue::kHold, false);
  EXPECT_THAT(tuning.get(), IsSwept());
  EXPECT_FALSE(TuneOne(daemon_, 2).not_stored());
  idle.clear();
  EXPECT_OK(CallOnANewConnection());
  EXPECT_THAT(Ask(daemon_, 2), IsHit());
}

TEST_F(ListenerTest, ItAcceptsAgainAfterItRanOutOfDescriptors) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "UBSan needs a pipe to check an object's type, and without "
                  "one takes a sound object for a broken one";
#endif
  StartWithFewDescriptors();
  const auto limit_files = [&](rlim_t count) {
    const rlimit limit = {count, 128};
    ASSERT_EQ(prlimit(daemon_.process().pid(), RLIMIT_NOFILE, &limit, nullptr),
              0);
  };
  limit_files(3);
  const std::vector<UniqueFd> idle = OpenIdleConnections(1);
  EXPECT_TRUE(AwaitLog("Too many open files"));
  limit_files(128);
  EXPECT_OK(CallOnANewConnection());
}

TEST_F(ListenerTest, DeletedSocketsComeBackWithTheirModesAndTheirLock) {
  namespace fs = std::filesystem;
  ASSERT_OK(daemon_.Start());
  const std::string admin = AdminSocket(daemon_.socket());
  for (const std::string& file :
       {daemon_.socket() + ".lock", admin, daemon_.socket()}) {
    ASSERT_TRUE(fs::remove(file));
  }
  ASSERT_TRUE(BecomesTrue(
      [&] { return IsListening(daemon_.socket()) && IsListening(admin); }));
  EXPECT_OK(CallOnANewConnection());
  DenyEngine(daemon_, 1);
  EXPECT_EQ(fs::status(daemon_.socket()).permissions(), fs::perms{0666});
  EXPECT_EQ(fs::status(admin).permissions(), fs::perms{0600});
  EXPECT_TRUE(PathExists(daemon_.socket() + ".lock"));
}

TEST_F(ListenerTest, ItGivesWayToADaemonThatTookItsPlace) {
  ASSERT_OK(daemon_.Start());
  daemon_.process().Kill(SIGSTOP);
  std::filesystem::remove(daemon_.socket());
  std::filesystem::remove(daemon_.socket() + ".lock");
  DaemonProcess successor;
  ASSERT_OK(successor.Start({"--socket", daemon_.socket()}));
  daemon_.process().Kill(SIGCONT);

  const std::optional<ProcessExit> exit = daemon_.process().Wait(kPatience);
  ASSERT_TRUE(exit);
  EXPECT_EQ(exit->Describe(), "exit status 1");
  EXPECT_TRUE(AwaitLog("another daemon has taken its place"));
  EXPECT_OK(CallOnANewConnection());
  DenyEngine(successor, 1);
}

TEST_F(ListenerTest, ItExitsWhenItsSocketsFolderIsGone) {
  ASSERT_OK(daemon_.Start({"--socket", daemon_ / "run/tunerd.sock"}));
  std::filesystem::rename(daemon_ / "run", daemon_ / "gone");
  const std::optional<ProcessExit> exit = daemon_.process().Wait(kPatience);
  ASSERT_TRUE(exit);
  EXPECT_EQ(exit->Describe(), "exit status 1");
  EXPECT_TRUE(AwaitLog("was deleted or replaced"));
}

}  // namespace
}  // namespace tunerd
