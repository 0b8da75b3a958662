// Commands whose daemon freezes, or which are themselves ended halfway.

#include <fcntl.h>

#include <filesystem>
#include <future>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/unique_fd.h"
#include "client/rpc/freeze_watch.h"
#include "tests/client/ctl/fixture.h"

namespace tunerd {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST_F(Tunerctl, AFrozenDaemonFailsEachCommandWhileALongSweepGoesOn) {
  const std::string list = List({1, 2});
  const auto start = [this](Words words, const DaemonProcess& daemon) {
    words.insert(words.end(), {"--socket", daemon.socket()});
    return std::async(std::launch::async, [this, words] { return Run(words); });
  };
  DaemonProcess live;
  ASSERT_OK(live.Start({"--candidate-timeout", "600"}));
  live.Set(Cue::kHold);
  auto patient = start({"tune", list}, live);
  ASSERT_TRUE(live.AwaitOpened(1));

  // Each command gets a daemon, whose held sweep shows that it is in mid-call.
  const Words commands[] = {{"tune", list}, {"report", list}, {"retune"}};
  DaemonProcess frozen[std::size(commands)];
  std::vector<std::future<ProcessOutput>> outputs;
  for (DaemonProcess& daemon : frozen) {
    ASSERT_OK(daemon.Start({"--candidate-timeout", "600"}));
    Expect(0, {"tune", "--socket", daemon.socket(), "--dtype", "f32", "--input",
               "1x4x9x9", "--out-channels", "8", "--kernel", "3", "--pass",
               "fwd"});
    daemon.Set(Cue::kHold);
    outputs.push_back(start(commands[outputs.size()], daemon));
    ASSERT_TRUE(daemon.AwaitOpened(2));
    daemon.process().Kill(SIGSTOP);
  }
  for (auto& future : outputs) {
    const ProcessOutput output = future.get();
    EXPECT_EQ(output.exit.code, 1);
    EXPECT_THAT(output.err, HasSubstr("has not answered for 16s"));
  }
  live.Set(Cue::kHold, false);
  EXPECT_THAT(patient.get().err, HasSubstr("2 swept"));
}

TEST(WatchedConnection, AnImportEndsThoughItIsWritingToAFrozenDaemon) {
  DaemonProcess daemon;
  ASSERT_OK(daemon.Start());
  Connection connection(daemon.socket(), absl::Milliseconds(50));
  v1::ExportLine line;
  line.mutable_denial()->set_reason(std::string(1 << 20, 'x'));
  const auto endless = [&](ExportVisitor send) {
    absl::Status status = send(ExportHeader());
    daemon.process().Kill(SIGSTOP);
    while (status.ok()) status = send(line);
    return status;
  };
  EXPECT_THAT(connection.Import(endless, absl::Hours(1)),
              Fails(absl::StatusCode::kDeadlineExceeded, "has not answered"));
}

TEST(FreezeWatchTest, OnlyMissesInARowCount) {
  int probes = 0;
  absl::Notification frozen;
  const FreezeWatch watch(
      absl::Milliseconds(1),
      [&](absl::Duration) {
        ++probes;
        const bool answers = probes <= 20 && probes % FreezeWatch::kMisses == 0;
        return answers ? absl::OkStatus() : absl::DeadlineExceededError("");
      },
      [&] { frozen.Notify(); });
  ASSERT_TRUE(frozen.WaitForNotificationWithTimeout(kPatience));
  EXPECT_EQ(probes, 20 + FreezeWatch::kMisses);
}

TEST_F(Tunerctl, TuneHasWrittenItsFinishedRowsWhenItIsEnded) {
  ASSERT_OK(StartSystemDaemon({"--candidate-timeout", "600"}));
  Expect(0, {"tune", List({1, 2})});
  system_.Set(Cue::kHold);
  const std::string list = List({1, 2, 3});
  for (const std::string format : {"json", "csv", "table"}) {
    const std::string rows = machine_.Write(format, "");
    const UniqueFd file(open(rows.c_str(), O_WRONLY | O_CLOEXEC));
    ASSERT_OK_AND_ASSIGN(const auto tune,
                         Subprocess::Start({.argv = {"tunerctl", "tune", list,
                                                     "--format", format},
                                            .descriptors = {{1, file.get()}}}));
    ASSERT_TRUE(
        BecomesTrue([&] { return absl::StrContains(FileBytes(rows), "b2"); }));
    tune->Kill(SIGTERM);
    EXPECT_EQ(tune->Wait().signal, SIGTERM);
    EXPECT_THAT(FileBytes(rows), AllOf(HasSubstr("b1"), Not(HasSubstr("b3")),
                                       testing::EndsWith("\n")));
  }
}

TEST_F(Tunerctl, AnExportThatASignalEndsLeavesNoFile) {
  Expect(0, {"tune", List({1, 2, 3})});
  StopOwnDaemons();
  const std::string folder = machine_.MakeFolder("exports");
  // The limit on a file's size ends it with SIGXFSZ, at a known point. It
  // leaves room for SQLite's shared memory.
  for (int i = 0; i < 3; ++i) {
    Expect(0, {"deny", absl::StrCat(10 + i), "--pass", "fwd", "--user",
               "--reason", std::string(30000, 'x')});
  }
  ASSERT_OK_AND_ASSIGN(
      const ProcessOutput output,
      RunAndCapture({.argv = {"prlimit", "--fsize=65536", "--core=0",
                              "tunerctl", "export", folder + "/all.jsonl"}},
                    kPatience));
  EXPECT_EQ(output.exit.signal, SIGXFSZ) << output.err;
  EXPECT_TRUE(std::filesystem::is_empty(folder));
}

}  // namespace
}  // namespace tunerd
