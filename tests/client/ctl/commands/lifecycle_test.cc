// stop, logs and help.

#include <fcntl.h>

#include <fstream>

#include "absl/strings/match.h"
#include "base/unique_fd.h"
#include "host/paths.h"
#include "host/user_daemon.h"
#include "tests/client/ctl/fixture.h"

namespace tunerd {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

TEST_F(Tunerctl, StopEndsTheOwnDaemonsAndKeepsTheirResults) {
  machine_.Set("MOCK_NVML_GPUS", absl::StrCat(kScriptedUuid, ",GPU-second"));
  EXPECT_THAT(Expect(0, {"stop"}).err, HasSubstr("No daemon is running"));
  Expect(0, {"tune", List({1}), "--device", "0"});
  Expect(0, {"tune", List({1}), "--device", "1"});
  const Words pids = Field("pid", 0, {"status"});
  ASSERT_THAT(pids, SizeIs(2));
  EXPECT_THAT(Field("pid", 0, {"stop", "--device", "1"}), ElementsAre(pids[1]));
  EXPECT_THAT(Field("pid", 0, {"status"}), ElementsAre(pids[0]));
  EXPECT_THAT(Field("killed", 0, {"stop"}), ElementsAre("false"));
  for (const std::string& pid : pids) EXPECT_FALSE(IsRunning(std::stoi(pid)));
  EXPECT_THAT(Field("outcome", 0, {"query", List({1})}), ElementsAre("hit"));
}

TEST_F(Tunerctl, StopEndsTheSystemsDaemonOnlyIfAsked) {
  ASSERT_OK(StartSystemDaemon());
  EXPECT_THAT(Expect(0, {"stop"}).err, HasSubstr("add --system"));
  EXPECT_TRUE(IsListening(system_.socket()));
  EXPECT_THAT(Expect(0, {"stop", "--system"}).out,
              HasSubstr(absl::StrCat("(pid ", system_.process().pid(), ")")));
  // systemd restarts a daemon that ends in any other way.
  EXPECT_TRUE(system_.process().Wait().ok());
}

TEST_F(Tunerctl, StopWakesASuspendedDaemonAndKillsAStuckOne) {
  const Words stop = {"stop", "--socket", system_.socket()};
  ASSERT_OK(system_.Start());
  system_.process().Kill(SIGSTOP);
  EXPECT_THAT(Field("killed", 0, stop), ElementsAre("false"));
  system_.wrapper = {"env", "--block-signal=TERM"};
  ASSERT_OK(system_.Start());
  EXPECT_THAT(Field("killed", 0, stop), ElementsAre("true"));
  EXPECT_EQ(system_.process().Wait().signal, SIGKILL);
}

TEST_F(Tunerctl, StopSignalsNothingThatLacksAnAdminSocket) {
  ASSERT_OK(system_.Start());
  EXPECT_THAT(
      Expect(1, {"stop", "--socket", AdminSocket(system_.socket())}).err,
      HasSubstr("cannot stop the daemon"));
  EXPECT_OK(system_.connection().CheckHealth(kPatience));
}

TEST_F(Tunerctl, LogsShowsTheEndOfTheLogOfADaemonThatHasEnded) {
  EXPECT_THAT(Expect(0, {"logs"}).err, HasSubstr("no daemon's log"));
  Expect(0, {"tune", List({1})});
  Expect(0, {"stop"});
  machine_.Set("MOCK_NVML_INIT", "9");  // Nor does it need a driver.
  const std::string log = UserDaemonLog(*UserSocket(kScriptedUuid));
  ASSERT_THAT(FileBytes(log), HasSubstr("\n"));
  EXPECT_THAT(Expect(0, {"logs"}).out,
              AllOf(HasSubstr(log), EndsWith(FileBytes(log))));
  std::ofstream(log, std::ios::app) << "one\ntwo\n";
  EXPECT_THAT(Expect(0, {"logs", "--lines", "1"}).out, EndsWith("<==\ntwo\n"));
  EXPECT_EQ(OwnDaemonsStarted(), 1);
}

TEST_F(Tunerctl, LogsFollowsALogAsItGrows) {
  const std::string log = machine_.Write("s.log", "old\n");
  const std::string shown = machine_.Write("shown", "");
  const UniqueFd file(open(shown.c_str(), O_WRONLY | O_CLOEXEC));
  ASSERT_OK_AND_ASSIGN(
      const auto logs,
      Subprocess::Start(
          {.argv = {"tunerctl", "logs", "--follow", "--socket", machine_ / "s"},
           .descriptors = {{1, file.get()}}}));
  const auto shows = [&](const char* text) {
    return BecomesTrue([&] { return absl::EndsWith(FileBytes(shown), text); });
  };
  ASSERT_TRUE(shows("old\n"));
  std::ofstream(log, std::ios::app) << "new\n";
  EXPECT_TRUE(shows("old\nnew\n"));
}

TEST_F(Tunerctl, LogsAsksTheJournalAboutTheSystemsDaemons) {
  machine_.WriteScript("bin/journalctl", "echo \"$@\"");
  EXPECT_EQ(Expect(0, {"logs", "--system", "--follow", "--device", "0"}).out,
            "--no-pager --lines=50 --follow --unit=tunerd@GPU-scripted "
            "--unit=tunerd@0\n");
  ASSERT_OK(StartSystemDaemon());
  EXPECT_THAT(Expect(0, {"logs"}).out, EndsWith("--unit=tunerd@*\n"));
  Expect(0, {"tune", List({1}), "--user"});
  const ProcessOutput both = Expect(0, {"logs"});
  EXPECT_THAT(both.out, HasSubstr(".sock.log"));
  EXPECT_THAT(both.err, HasSubstr("add --system"));
}

TEST_F(Tunerctl, LogsSaysWhatItCannotShow) {
  EXPECT_THAT(Expect(1, {"logs", "--socket", machine_ / "s"}).err,
              HasSubstr("logs to its standard error"));
  EXPECT_THAT(Expect(2, {"logs", "--lines", "-1"}).err, HasSubstr("--lines"));
  EXPECT_THAT(Expect(2, {"logs", "--format", "json"}).out, IsEmpty());
}

TEST_F(Tunerctl, HelpIsTheSameAsTheFlag) {
  EXPECT_EQ(Expect(0, {"help"}).out, Expect(0, {"--help"}).out);
  for (const std::string command : {"tune", "run", "stop", "help"}) {
    const std::string text = Expect(0, {"help", command}).out;
    EXPECT_THAT(text, HasSubstr("Examples:\n  tunerctl " + command));
    EXPECT_EQ(text, Expect(0, {command, "--help"}).out);
  }
  EXPECT_THAT(Expect(0, {"help", "run"}).out,
              HasSubstr("tunerctl run [OPTIONS] -- COMMAND [ARGUMENT...]\n"));
  EXPECT_THAT(Expect(2, {"help", "tunee"}).err,
              HasSubstr("no command 'tunee'; the commands are tune, "));
}

}  // namespace
}  // namespace tunerd
