// The daemon as a process: its flags, sockets, signals and metrics.

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/release.h"
#include "base/unique_fd.h"
#include "host/files.h"
#include "host/paths.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

int Mode(const std::string& path) {
  struct stat file {};
  return stat(path.c_str(), &file) == 0 ? static_cast<int>(file.st_mode & 0777)
                                        : -1;
}

std::string ReceiveSome(const UniqueFd& socket) {
  const timeval patience = absl::ToTimeval(kPatience);
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  std::string bytes(4096, '\0');
  bytes.resize(std::max<ssize_t>(recv(socket.get(), bytes.data(), 4096, 0), 0));
  return bytes;
}

UniqueFd ConnectLoopback(uint16_t port) {
  UniqueFd http(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(connect(http.get(), reinterpret_cast<const sockaddr*>(&address),
                    sizeof address),
            0);
  return http;
}

int MetricsPort(const DaemonProcess& daemon) {
  const std::string log = daemon.log();
  const std::string announcement = "metrics on port ";
  return std::stoi(log.substr(log.find(announcement) + announcement.size()));
}

std::string Scrape(uint16_t port) {
  const UniqueFd http = ConnectLoopback(port);
  const std::string get = "GET /metrics HTTP/1.0\r\n\r\n";
  if (send(http.get(), get.data(), get.size(), MSG_NOSIGNAL) < 0) return "";
  std::string page;
  for (std::string more; !(more = ReceiveSome(http)).empty();) page += more;
  return page;
}

class ProcessTest : public testing::Test {
 protected:
  // The exit status and the log of a daemon that must not start.
  std::string Refusal(const std::vector<std::string>& flags) {
    return std::string(daemon_.Start(flags).message());
  }

  // The socket on which the next daemon notifies systemd and feeds its
  // watchdog.
  UniqueFd PlaySystemd() {
    UniqueFd systemd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_un address = {.sun_family = AF_UNIX};
    (daemon_ / "notify").copy(address.sun_path, sizeof address.sun_path - 1);
    EXPECT_EQ(bind(systemd.get(), reinterpret_cast<const sockaddr*>(&address),
                   sizeof address),
              0);
    daemon_.environment = {{"NOTIFY_SOCKET", address.sun_path},
                           {"WATCHDOG_USEC", "300000"}};
    return systemd;
  }

  DaemonProcess daemon_;
};

TEST_F(ProcessTest, WrongUsageExitsWithTwoAndNamesTheFlag) {
  for (const std::vector<std::string>& flags :
       std::vector<std::vector<std::string>>{
           {"--warmup", "-1"},
           {"--memory-fraction", "nan"},
           {"--memory-fraction", "1.5"},
           {"--reserve", "lots"},
           {"--worker-idle", "0"},
           {"--max-queue", "0"},
           {"--max-cache-size", "1"},
           {"--metrics", "no-port"},
           {"--device", "replay:"},
           {"--socket", daemon_ / std::string(110, 's')},
           {"--socket", daemon_.Write("file", "kept")},
           {"--no-such-flag"}}) {
    DaemonProcess daemon;
    EXPECT_THAT(std::string(daemon.Start(flags).message()),
                AllOf(HasSubstr("exit status 2"), HasSubstr(flags[0])));
  }
  EXPECT_EQ(FileBytes(daemon_ / "file"), "kept");
}

TEST_F(ProcessTest, ItPrintsItsVersion) {
  ASSERT_OK_AND_ASSIGN(
      const ProcessOutput ran,
      RunAndCapture({.argv = {BuildPath("bin/tunerd"), "--version"}},
                    kPatience));
  EXPECT_TRUE(ran.exit.ok());
  EXPECT_EQ(ran.out, absl::StrCat("tunerd ", Release(), "\n"));
}

TEST_F(ProcessTest, FlagsGoBeforeTheConfigFileAndBothReachTheSweep) {
  const std::string config = daemon_.Write("tunerd.conf",
                                           "# A comment.\n"
                                           "reserve = 15GiB\n"
                                           "memory-fraction = 0.1\n");
  ASSERT_OK(daemon_.Start({"--config", config, "--memory-fraction", "0.5"}));
  Ask(daemon_, 1, kWait);
  // Half of what is left of the 79 GiB that are free.
  EXPECT_EQ(StoredEntry(daemon_, 1).memory_limit_bytes(), uint64_t{32} << 30);
}

TEST_F(ProcessTest, AConfigFileThatIsMissingOrHasAnUnknownKeyIsAnError) {
  EXPECT_THAT(Refusal({"--config", daemon_.Write("a.conf", "wormup = 2\n")}),
              AllOf(HasSubstr("exit status 2"),
                    HasSubstr("a.conf: unknown setting \"wormup\"")));
  EXPECT_THAT(Refusal({"--config", daemon_ / "b.conf"}),
              AllOf(HasSubstr("exit status 2"), HasSubstr("b.conf")));
}

TEST_F(ProcessTest, ABadValueInTheConfigFileNamesTheFileAndTheCause) {
  const auto refusal = [&](const std::string& line) {
    return Refusal({"--config", daemon_.Write("a.conf", line)});
  };
  EXPECT_THAT(refusal("record = /my files/a"),
              HasSubstr("a.conf: record: a value with a space needs quotes"));
  EXPECT_THAT(refusal("reserve = lots"), HasSubstr("a.conf: --reserve: "));
  EXPECT_OK(daemon_.Start(
      {"--config",
       daemon_.Write("b.conf", "reserve = \"1 GiB\"  # a = b c\n")}));
}

TEST_F(ProcessTest, AConfigFileMeansTheSameHoweverItWasSaved) {
  const std::string clean = "# Limits.\nmax-queue = 7\nmax-waiting-calls = 9\n";
  std::string utf16 = "\xFF\xFE";
  for (const char letter : clean) utf16 += {letter, '\0'};
  for (const std::string& saved :
       {absl::StrReplaceAll(clean, {{"\n", "\r"}}),
        "\uFEFF" + absl::StrReplaceAll(clean, {{"\n", "\r\n"}}), utf16,
        absl::StrReplaceAll(clean, {{" =", "\u00A0="}})}) {
    DaemonProcess daemon;
    ASSERT_OK(daemon.Start({"--config", daemon.Write("a.conf", saved)}));
    EXPECT_EQ(daemon.status().limits().max_queue(), 7);
    EXPECT_EQ(daemon.status().limits().max_waiting_calls(), 9);
  }
}

TEST_F(ProcessTest, AFileWithoutAnEndIsRefusedWithItsLimit) {
  EXPECT_THAT(Refusal({"--config", "/dev/zero"}),
              AllOf(HasSubstr("exit status 2"), HasSubstr("at most 1.0 MiB")));
  EXPECT_THAT(Refusal({"--device", "replay:/dev/zero"}),
              HasSubstr("at most 64.0 MiB"));
}

TEST_F(ProcessTest, WithoutAWorkerOrARecordingItSaysWhichIsMissing) {
  EXPECT_THAT(Refusal({"--worker", daemon_ / "no-worker"}),
              AllOf(HasSubstr("exit status 1"), HasSubstr("no-worker")));
  EXPECT_THAT(Refusal({"--device", "replay:" + daemon_ / "no.replay"}),
              AllOf(HasSubstr("exit status 1"), HasSubstr("no.replay")));
}

TEST_F(ProcessTest, ItFindsItsGpuByNvmlAndItsFilesByTheGpu) {
  TestMachine machine;
  machine.Set("MOCK_NVML_GPUS", "GPU-a,GPU-b");
  ASSERT_OK_AND_ASSIGN(
      const auto process,
      Subprocess::Start({.argv = {BuildPath("bin/tunerd"), "--system",
                                  "--device", "1", "--worker", Stage::Worker(),
                                  "--cudnn-dir", daemon_.InstallCudnn(91900)},
                         .environment = {{"LD_LIBRARY_PATH", MockNvmlFolder()},
                                         {kScriptVariable, daemon_.path()}},
                         .die_with_parent = true}));
  Connection connection(SystemSocket("GPU-b"));
  ASSERT_TRUE(
      BecomesTrue([&] { return connection.CheckHealth(kPatience).ok(); }));
  ASSERT_OK_AND_ASSIGN(const auto status, connection.GetStatus(kPatience));
  EXPECT_EQ(status.uuid(), "GPU-b");
  EXPECT_EQ(status.db_path(), SystemDb());
  EXPECT_THAT(FileBytes(absl::StrCat("/proc/", status.pid(), "/maps")),
              AllOf(HasSubstr("libgrpc"), Not(HasSubstr("libcud"))));
}

TEST_F(ProcessTest, OnlyTheSystemsClientSocketIsOpenToOtherUsers) {
  ASSERT_OK(daemon_.Start({"--socket", daemon_ / "a %41?b#c.sock"}));
  EXPECT_EQ(Mode(daemon_.socket()), 0666);
  EXPECT_EQ(Mode(AdminSocket(daemon_.socket())), 0600);
  daemon_.Stop();
  ASSERT_OK(daemon_.Start({"--user"}));
  EXPECT_EQ(Mode(daemon_.socket()), 0600);
}

TEST_F(ProcessTest, ASecondDaemonOnTheSocketRefusesToStart) {
  ASSERT_OK(daemon_.Start());
  EXPECT_THAT(DaemonProcess().Start({"--socket", daemon_.socket()}),
              Fails(absl::StatusCode::kFailedPrecondition, "already serves"));
  ASSERT_OK_AND_ASSIGN(const auto status,
                       Connection(daemon_.socket()).GetStatus(kPatience));
  EXPECT_EQ(status.pid(), daemon_.process().pid());
}

TEST_F(ProcessTest, SigtermAnswersWaitingClientsAndLeavesNothingBehind) {
  ASSERT_OK(daemon_.Start());
  daemon_.Set(Cue::kHold);
  auto waiting = AskLater(daemon_, 1);
  auto tuning =
      std::async(std::launch::async, [&] { return TuneOne(daemon_, 2); });
  ASSERT_TRUE(AwaitQueueDepth(daemon_, 2));
  ASSERT_TRUE(daemon_.AwaitOpened(1));
  EXPECT_TRUE(daemon_.Stop().ok());
  EXPECT_THAT(waiting.get(), Misses(v1::MISS_REASON_DRAINED, "stopping"));
  EXPECT_THAT(tuning.get(), Misses(v1::MISS_REASON_DRAINED, "stopping"));
  EXPECT_FALSE(IsRunning(daemon_.Workers().back()));
  EXPECT_FALSE(PathExists(daemon_.socket()));
  EXPECT_FALSE(PathExists(AdminSocket(daemon_.socket())));
}

TEST_F(ProcessTest, ItExitsWhenIdleButNotDuringASweep) {
  ASSERT_OK(daemon_.Start({"--idle-exit", "1"}));
  daemon_.Set(Cue::kHold);
  auto waiting = AskLater(daemon_, 1);
  EXPECT_FALSE(daemon_.process().Wait(absl::Seconds(2)));
  daemon_.Set(Cue::kHold, false);
  EXPECT_THAT(waiting.get(), IsSwept());
  const std::optional<ProcessExit> exit = daemon_.process().Wait(kPatience);
  EXPECT_TRUE(exit && exit->ok());
}

TEST_F(ProcessTest, SystemdHearsOfItsStartItsHealthAndItsEnd) {
  const UniqueFd systemd = PlaySystemd();
  ASSERT_OK(daemon_.Start());
  EXPECT_EQ(ReceiveSome(systemd), "READY=1");
  EXPECT_EQ(ReceiveSome(systemd), "WATCHDOG=1");
  daemon_.process().Kill(SIGTERM);
  std::string message;
  while ((message = ReceiveSome(systemd)) == "WATCHDOG=1") {
  }
  EXPECT_EQ(message, "STOPPING=1");
}

TEST_F(ProcessTest, TheWatchdogIsFedOnlyWhileACallGetsThrough) {
  const UniqueFd systemd = PlaySystemd();
  if (geteuid() == 0) {
    // Root must not get past the socket's mode.
    daemon_.wrapper = {"setpriv", "--bounding-set=-dac_override"};
  }
  ASSERT_OK(daemon_.Start());
  const auto hears = [&] {
    char byte = 0;
    return recv(systemd.get(), &byte, 1, MSG_DONTWAIT) > 0;
  };
  ASSERT_EQ(chmod(daemon_.socket().c_str(), 0), 0);
  ASSERT_TRUE(BecomesTrue([&] {
    hears();
    return absl::StrContains(daemon_.log(), "the watchdog is not fed");
  }));
  while (hears()) {
  }
  EXPECT_FALSE(daemon_.process().Wait(absl::Milliseconds(500)));
  EXPECT_FALSE(hears());

  ASSERT_EQ(chmod(daemon_.socket().c_str(), 0666), 0);
  EXPECT_EQ(ReceiveSome(systemd), "WATCHDOG=1");
}

TEST_F(ProcessTest, ItsCallsToItselfDoNotKeepItFromExitingWhenIdle) {
  const UniqueFd systemd = PlaySystemd();
  ASSERT_OK(daemon_.Start({"--idle-exit", "1"}));
  EXPECT_TRUE(
      BecomesTrue([&] { return ReceiveSome(systemd) == "STOPPING=1"; }));
}

TEST_F(ProcessTest, ABatchOrAMessageAboveItsLimitIsRefused) {
  ASSERT_OK(daemon_.Start());
  const v1::Limits limits = daemon_.status().limits();
  v1::DecideRequest request = DecideOn(std::vector<int>(limits.max_batch(), 1));
  EXPECT_OK(daemon_.connection().Decide(request, kPatience));
  *request.add_problems() = SampleProblem();
  EXPECT_THAT(daemon_.connection().Decide(request, kPatience),
              Fails(absl::StatusCode::kInvalidArgument, "problems: 1025"));

  request = DecideOn({1});
  request.mutable_caller()->set_id(
      std::string(limits.max_message_bytes(), 'x'));
  EXPECT_THAT(daemon_.connection().Decide(request, kPatience),
              Fails(absl::StatusCode::kResourceExhausted, "larger than max"));
}

TEST_F(ProcessTest, MetricsCarryDcgmsLabelsAndTheReasonsOfMisses) {
  ASSERT_OK(daemon_.Start({"--metrics", "127.0.0.1:0"}));
  daemon_.Set(Cue::kKernelCrashes);
  for (const char* rest : {"", kWait, "", ""}) Ask(daemon_, 1, rest);
  Ask(daemon_, 2, "want_nearest: true");
  ASSERT_OK(daemon_.connection().AddSavings(
      Parse<v1::AddSavingsRequest>(
          "layers { served_seconds: 1 heuristic_seconds: 4 }"),
      kPatience));
  const int port = MetricsPort(daemon_);

  const std::string labels = R"({gpu="0",UUID="GPU-scripted")";
  const std::string page = Scrape(port);
  EXPECT_THAT(std::vector<std::string>(absl::StrSplit(page, '\n')),
              testing::IsSupersetOf(
                  {"tunerd_hits_total" + labels + "} 2",
                   "tunerd_nearest_total" + labels + "} 1",
                   "tunerd_misses_total" + labels + R"(,reason="unknown"} 1)",
                   "tunerd_misses_total" + labels + R"(,reason="drained"} 0)",
                   "tunerd_sweeps_total" + labels + "} 1",
                   "tunerd_rejected_candidates_total" + labels + "} 1",
                   "tunerd_worker_failures_total" + labels + "} 1",
                   "tunerd_saved_gpu_seconds_total" + labels + "} 3",
                   "tunerd_queue_depth" + labels + "} 0"}));
  EXPECT_THAT(
      DaemonProcess().Start({"--metrics", absl::StrCat("127.0.0.1:", port)}),
      Fails(absl::StatusCode::kFailedPrecondition, "cannot listen on 127"));
}

TEST_F(ProcessTest, IdleConnectionsDoNotBlockTheMetrics) {
  ASSERT_OK(daemon_.Start({"--metrics", "127.0.0.1:0"}));
  const int port = MetricsPort(daemon_);
  std::vector<UniqueFd> idle(20);  // More than there are threads.
  for (UniqueFd& one : idle) one = ConnectLoopback(port);
  EXPECT_THAT(Scrape(port), HasSubstr("tunerd_hits_total"));
}

}  // namespace
}  // namespace tunerd
