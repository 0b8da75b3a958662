#include "host/subprocess.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/unique_fd.h"
#include "tests/host/machine.h"

namespace tunerd {
namespace {

using ::absl::StatusCode;
using ::testing::HasSubstr;

ProcessSpec Shell(const std::string& commands) {
  return {.argv = {"sh", "-c", commands}};
}

ProcessOutput RunToEnd(const ProcessSpec& spec) {
  const absl::StatusOr<ProcessOutput> output =
      RunAndCapture(spec, absl::Minutes(1));
  EXPECT_OK(output);
  return output.value_or(ProcessOutput());
}

TEST(Subprocess, CapturesBothOutputsAndTheExitStatus) {
  const ProcessOutput output =
      RunToEnd(Shell("echo out; echo err >&2; exit 3"));
  EXPECT_EQ(output.out, "out\n");
  EXPECT_EQ(output.err, "err\n");
  EXPECT_FALSE(output.exit.ok());
  EXPECT_EQ(output.exit.Describe(), "exit status 3");
}

TEST(Subprocess, CapturesMoreThanAPipeHolds) {
  EXPECT_EQ(RunToEnd(Shell("head -c 3000000 /dev/zero")).out.size(), 3000000);
}

TEST(Subprocess, NamesTheSignalThatEndedIt) {
  const ProcessExit exit = RunToEnd(Shell("ulimit -c 0; kill -SEGV $$")).exit;
  EXPECT_FALSE(exit.ok());
  EXPECT_EQ(exit.Describe(), "signal 11 (SIGSEGV)");
}

TEST(Subprocess, PassesArgumentsUntouched) {
  EXPECT_EQ(RunToEnd({.argv = {"printf", "[%s]", "a b", "", "$HOME;*"}}).out,
            "[a b][][$HOME;*]");
}

TEST(Subprocess, SetsAndRemovesVariablesAndKeepsTheRest) {
  TestMachine machine;
  for (const char* name : {"KEPT", "CHANGED", "REMOVED"})
    machine.Set(name, "old");
  ProcessSpec spec = Shell("echo $KEPT $CHANGED ${REMOVED-unset} $ADDED");
  spec.environment = {
      {"CHANGED", "new"}, {"REMOVED", std::nullopt}, {"ADDED", "a=b"}};
  EXPECT_EQ(RunToEnd(spec).out, "old new unset a=b\n");
}

TEST(Subprocess, RunsInTheGivenFolder) {
  EXPECT_EQ(RunToEnd({.argv = {"pwd"}, .directory = "/"}).out, "/\n");
}

TEST(Subprocess, SaysWhyAProgramCannotRun) {
  const TempDir dir;
  const std::string text = dir.Write("text", "");
  EXPECT_THAT(Subprocess::Start({.argv = {dir / "absent"}}),
              Fails(StatusCode::kNotFound, dir / "absent"));
  EXPECT_THAT(Subprocess::Start({.argv = {"tunerd-no-such-program"}}),
              Fails(StatusCode::kNotFound, "not on PATH"));
  EXPECT_THAT(Subprocess::Start({.argv = {text}}),
              Fails(StatusCode::kPermissionDenied, text));
  EXPECT_THAT(Subprocess::Start({.argv = {"true"}, .directory = dir / "gone"}),
              Fails(StatusCode::kNotFound, dir / "gone"));
  EXPECT_THAT(Subprocess::Start({}),
              Fails(StatusCode::kInvalidArgument, "no program"));
  EXPECT_THAT(StartDetached({.argv = {dir / "absent"}}),
              Fails(StatusCode::kNotFound, dir / "absent"));
}

TEST(Subprocess, GetsTheMappedDescriptorsAndNoOthers) {
  std::array<int, 2> ends = {};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  const UniqueFd stray(fcntl(ours.get(), F_DUPFD, 200));
  ProcessSpec spec = Shell("echo hello >&7; ls /proc/$$/fd; cat");
  spec.descriptors = {{7, theirs.get()}};
  EXPECT_EQ(RunToEnd(spec).out, "0\n1\n2\n7\n");
  std::string reply(6, '\0');
  ASSERT_EQ(read(ours.get(), reply.data(), reply.size()), 6);
  EXPECT_EQ(reply, "hello\n");
}

TEST(Subprocess, InheritsNoneOfHundredsOfDescriptors) {
  std::vector<UniqueFd> strays(600);
  for (UniqueFd& stray : strays) {
    stray = UniqueFd(dup(STDERR_FILENO));
    ASSERT_TRUE(stray.valid());
  }
  EXPECT_EQ(RunToEnd(Shell("ls /proc/$$/fd; true")).out, "0\n1\n2\n");
}

TEST(Subprocess, CanSwapTwoDescriptors) {
  const TempDir dir;
  const UniqueFd a(open(dir.Write("a", "A").c_str(), O_RDONLY | O_CLOEXEC));
  const UniqueFd b(open(dir.Write("b", "B").c_str(), O_RDONLY | O_CLOEXEC));
  EXPECT_EQ(RunToEnd({.argv = {"cat", absl::StrCat("/dev/fd/", a.get()),
                               absl::StrCat("/dev/fd/", b.get())},
                      .descriptors = {{a.get(), b.get()}, {b.get(), a.get()}}})
                .out,
            "BA");
}

TEST(Subprocess, StartsWithNoSignalBlockedOrIgnored) {
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &term, nullptr);
  const sighandler_t handler = signal(SIGTERM, SIG_IGN);
  const absl::Cleanup restore = [&] {
    signal(SIGTERM, handler);
    pthread_sigmask(SIG_UNBLOCK, &term, nullptr);
  };
  ASSERT_OK_AND_ASSIGN(auto child,
                       Subprocess::Start({.argv = {"sleep", "60"}}));
  child->Kill(SIGTERM);
  EXPECT_EQ(child->Wait().signal, SIGTERM);
}

TEST(Subprocess, CanBeKilledWhileAnotherThreadWaits) {
  ASSERT_OK_AND_ASSIGN(auto child,
                       Subprocess::Start({.argv = {"sleep", "60"}}));
  EXPECT_FALSE(child->Wait(absl::Milliseconds(1)).has_value());
  const std::jthread killer([&] { child->Kill(); });
  EXPECT_EQ(child->Wait().signal, SIGKILL);
  child->Kill(SIGTERM);
  EXPECT_EQ(child->Wait().signal, SIGKILL);
}

TEST(Subprocess, IsKilledAndReapedWithItsOwner) {
  ASSERT_OK_AND_ASSIGN(auto child,
                       Subprocess::Start({.argv = {"sleep", "60"}}));
  const pid_t pid = child->pid();
  child.reset();
  EXPECT_NE(kill(pid, 0), 0);
}

TEST(Subprocess, IsKilledAtTheTimeLimit) {
  EXPECT_THAT(
      RunAndCapture({.argv = {"sleep", "60"}}, absl::Milliseconds(1)),
      Fails(StatusCode::kDeadlineExceeded, "sleep did not end within 1ms"));
}

TEST(Subprocess, OutlivesTheThreadThatStartedIt) {
  absl::StatusOr<std::unique_ptr<Subprocess>> child;
  pid_t thread = 0;
  std::thread([&] {
    thread = gettid();
    child =
        Subprocess::Start({.argv = {"sleep", "60"}, .die_with_parent = true});
  }).join();
  ASSERT_OK(child);
  ASSERT_TRUE(BecomesTrue([&] { return !IsRunning(thread); }));
  (*child)->Kill(SIGTERM);
  EXPECT_EQ((*child)->Wait().signal, SIGTERM);
}

TEST(SubprocessDeathTest, DiesWithAParentThatIsKilled) {
  const TempDir dir;
  const auto parent = [&] {
    const auto child =
        Subprocess::Start({.argv = {"sleep", "200"}, .die_with_parent = true});
    dir.Write("pid", absl::StrCat((*child)->pid()));
    raise(SIGKILL);
  };
  EXPECT_EXIT(parent(), testing::KilledBySignal(SIGKILL), "");
  const pid_t pid = std::stoi(FileBytes(dir / "pid"));
  EXPECT_TRUE(BecomesTrue([&] { return !IsRunning(pid); }));
}

TEST(Subprocess, EndsEvenWhereTheHostProgramIgnoresChildren) {
  const sighandler_t handler = signal(SIGCHLD, SIG_IGN);
  const ProcessOutput output = RunToEnd(Shell("echo done"));
  signal(SIGCHLD, handler);
  EXPECT_EQ(output.out, "done\n");
  EXPECT_THAT(output.exit.Describe(), HasSubstr("unknown"));
}

TEST(Subprocess, ManyThreadsCanStartChildrenAtOnce) {
  std::array<std::jthread, 8> threads;
  for (size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::jthread([i] {
      EXPECT_EQ(RunToEnd(Shell(absl::StrCat("ls /proc/$$/fd; echo ", i))).out,
                absl::StrCat("0\n1\n2\n", i, "\n"));
    });
  }
}

}  // namespace
}  // namespace tunerd
