#include "host/user_daemon.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>
#include <thread>

#include "absl/strings/str_split.h"
#include "host/paths.h"
#include "host/unix_socket.h"
#include "tests/host/machine.h"

namespace tunerd {
namespace {

namespace fs = std::filesystem;
using ::absl::StatusCode;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Not;
using ::testing::StartsWith;

class UserDaemon : public testing::Test {
 protected:
  UserDaemon() {
    fs::create_symlink(BuildPath("tests/host/mock/daemon/tunerd"), program_);
  }

  ~UserDaemon() override { Stop(); }

  absl::Status Ensure(const std::string& device = "GPU-a",
                      const std::string& cudnn_dir = "") {
    ASSIGN_OR_RETURN(socket_, EnsureUserDaemon(device, cudnn_dir));
    return absl::OkStatus();
  }

  // 0 if nothing listens.
  pid_t Pid() const {
    const absl::StatusOr<UniqueFd> fd = ConnectUnix(socket_);
    ucred peer = {};
    socklen_t size = sizeof peer;
    if (fd.ok()) getsockopt(fd->get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.pid;
  }

  void Stop() const {
    const pid_t pid = Pid();
    if (pid == 0) return;
    kill(pid, SIGKILL);
    EXPECT_TRUE(BecomesTrue([&] { return !IsListening(socket_); }));
  }

  std::string Proc(const std::string& name) const {
    return absl::StrCat("/proc/", Pid(), "/", name);
  }

  std::vector<std::string> ProcList(const std::string& name) const {
    return absl::StrSplit(FileBytes(Proc(name)), '\0', absl::SkipEmpty());
  }

  TestMachine machine_;
  const std::string program_ = machine_ / "bin/tunerd";
  std::string socket_ = machine_ / "xdg/tunerd/GPU-a.sock";
};

TEST_F(UserDaemon, StartsOnTheUsersSocketAndCache) {
  EXPECT_FALSE(IsListening(socket_));
  ASSERT_OK(Ensure("GPU-a", "/opt/cudnn"));
  EXPECT_TRUE(IsListening(socket_));
  EXPECT_THAT(ProcList("cmdline"),
              ElementsAre(program_, "--user", "--device", "GPU-a", "--socket",
                          machine_ / "xdg/tunerd/GPU-a.sock", "--db",
                          machine_ / "home/.cache/tunerd/cache.db",
                          "--cudnn-dir", "/opt/cudnn", "--idle-exit", "600"));
  EXPECT_TRUE(fs::is_directory(machine_ / "home/.cache/tunerd"));
}

TEST_F(UserDaemon, GetsRelativePathsAsAbsoluteOnes) {
  const std::string replay = machine_.Write("a.replay", "");
  const fs::path before = fs::current_path();
  fs::current_path(machine_.path());
  machine_.Set("TUNERD_DB", "my.db");
  EXPECT_OK(Ensure("replay:a.replay", "cudnn"));
  fs::current_path(before);
  EXPECT_THAT(ProcList("cmdline"),
              testing::IsSupersetOf({"replay:" + replay, machine_ / "my.db",
                                     machine_ / "cudnn"}));
}

TEST_F(UserDaemon, KeepsNoTieToItsStarter) {
  machine_.Set("LD_PRELOAD", "");
  machine_.Set("TUNERD_SOCKET", machine_ / "other.sock");
  const UniqueFd stray(open(machine_.Write("stray", "").c_str(), O_RDONLY));
  ASSERT_OK(Ensure());

  EXPECT_NE(getsid(Pid()), getsid(0));
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a child is left";
  EXPECT_EQ(fs::read_symlink(Proc("cwd")), "/");
  EXPECT_THAT(ProcList("environ"), Contains("HOME=" + machine_ / "home"));
  EXPECT_THAT(ProcList("environ"), Each(Not(StartsWith("LD_PRELOAD="))));
  EXPECT_THAT(ProcList("environ"), Each(Not(StartsWith("TUNERD_SOCKET="))));
  std::vector<std::string> files;
  for (const fs::directory_entry& fd : fs::directory_iterator(Proc("fd"))) {
    if (fs::is_regular_file(fd)) files.push_back(fs::read_symlink(fd));
  }
  EXPECT_THAT(files,
              ElementsAre(UserDaemonLog(socket_), UserDaemonLog(socket_)));
}

TEST_F(UserDaemon, IsStartedOnceByManyCallersAtOnce) {
  {
    std::array<std::jthread, 8> callers;
    for (std::jthread& caller : callers) {
      caller = std::jthread([] { EXPECT_OK(EnsureUserDaemon("GPU-a", "")); });
    }
  }
  EXPECT_EQ(FileBytes(UserDaemonLog(socket_)), "started\n");
}

TEST_F(UserDaemon, IsStartedAgainOverTheSocketOfADeadOne) {
  ASSERT_OK(Ensure());
  Stop();
  ASSERT_TRUE(fs::exists(socket_));
  ASSERT_OK(Ensure());
  EXPECT_TRUE(IsListening(socket_));
}

TEST_F(UserDaemon, ThatFailsIsReportedWithItsOwnLastWords) {
  machine_.Set("MOCK_DAEMON_COMPLAINT", "old trouble");
  EXPECT_THAT(Ensure(),
              Fails(StatusCode::kFailedPrecondition, "could not start"));
  machine_.Set("MOCK_DAEMON_COMPLAINT", "new trouble");
  EXPECT_THAT(Ensure(),
              Fails(StatusCode::kFailedPrecondition, ".log): new trouble"));
}

TEST_F(UserDaemon, ThatHangsIsWaitedForUntilTheLimit) {
  fs::remove(program_);
  machine_.WriteScript("bin/tunerd", "echo $$; exec sleep 60");
  EXPECT_THAT(EnsureUserDaemon("GPU-a", "", absl::Milliseconds(50)).status(),
              Fails(StatusCode::kDeadlineExceeded, "still not listening"));
  const std::string log = UserDaemonLog(socket_);
  ASSERT_TRUE(BecomesTrue([&] { return !FileBytes(log).empty(); }));
  kill(std::stoi(FileBytes(log)), SIGKILL);
}

TEST(StartLimit, IsTheBudgetWithinBounds) {
  EXPECT_EQ(StartLimit(absl::Seconds(-1)), absl::Seconds(5));
  EXPECT_EQ(StartLimit(absl::Seconds(12)), absl::Seconds(12));
  EXPECT_EQ(StartLimit(absl::Hours(1)), kLongestStart);
}

TEST_F(UserDaemon, DoesNotStartOnADrainedGpu) {
  machine_.MakeFolder("run/tunerd");
  fs::rename(machine_.Write("marker", ""), DrainMarker(SystemSocket("GPU-a")));
  EXPECT_THAT(Ensure(), Fails(StatusCode::kFailedPrecondition, "drained"));
  EXPECT_FALSE(IsListening(socket_));
}

TEST_F(UserDaemon, HasItsLogSetAsideOnceThatIsLarge) {
  ASSERT_OK(Ensure());
  const std::string log = UserDaemonLog(socket_);
  fs::resize_file(log, 2 << 20);
  ASSERT_OK(Ensure());
  EXPECT_EQ(fs::file_size(log), 0);
  EXPECT_THAT(FileBytes(log + ".old"), StartsWith("started\n"));
}

}  // namespace
}  // namespace tunerd
