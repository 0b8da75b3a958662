#include "host/atomic_file.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <filesystem>
#include <iterator>
#include <vector>

#include "tests/host/machine.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;

// Makes this process see every file system as NFS: without O_TMPFILE.
void LoseUnnamedFiles() {
  sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_TMPFILE & ~O_DIRECTORY, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program = {std::size(filter), filter};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    _exit(2);
  }
}

class AtomicFileTest : public ::testing::Test {
 protected:
  // Replaces the file in a child process, which gets `signal` halfway and had
  // `disposition` for it. Returns the child's wait status.
  int ReplaceInChild(bool unnamed_files, int signal,
                     sighandler_t disposition = SIG_DFL) const {
    const pid_t child = fork();
    if (child == 0) {
      std::signal(signal, disposition);
      if (!unnamed_files) LoseUnnamedFiles();
      const auto file = AtomicFile::Create(path_).value();
      file->RemoveOnFatalSignal();
      if (!file->Write("new").ok()) _exit(3);
      if (Names().size() != (unnamed_files ? 1 : 2)) _exit(4);
      raise(signal);
      _exit(file->Commit().ok() ? 0 : 5);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(dir_.path())) {
      names.push_back(entry.path().filename());
    }
    return names;
  }

  const TempDir dir_;
  const std::string path_ = dir_.Write("file", "old");
};

TEST_F(AtomicFileTest, AKilledWriterLeavesOnlyTheOldFile) {
  EXPECT_EQ(ReplaceInChild(/*unnamed_files=*/true, SIGKILL), SIGKILL);
  EXPECT_THAT(Names(), ElementsAre("file"));
  EXPECT_EQ(FileBytes(path_), "old");
}

TEST_F(AtomicFileTest, WithoutUnnamedFilesAnInterruptedWriterCleansUp) {
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
    EXPECT_EQ(ReplaceInChild(/*unnamed_files=*/false, signal), signal);
    EXPECT_THAT(Names(), ElementsAre("file"));
    EXPECT_EQ(FileBytes(path_), "old");
  }
}

TEST_F(AtomicFileTest, ASignalThatWasIgnoredStaysIgnored) {
  for (const bool unnamed_files : {true, false}) {
    dir_.Write("file", "old");
    EXPECT_EQ(ReplaceInChild(unnamed_files, SIGHUP, SIG_IGN), 0);
    EXPECT_THAT(Names(), ElementsAre("file"));
    EXPECT_EQ(FileBytes(path_), "new");
  }
}

TEST_F(AtomicFileTest, CommitIfAbsentKeepsAFileThatExists) {
  {
    ASSERT_OK_AND_ASSIGN(const auto file, AtomicFile::Create(path_));
    ASSERT_OK(file->Write("new"));
    EXPECT_THAT(file->CommitIfAbsent(),
                Fails(absl::StatusCode::kAlreadyExists, path_));
  }
  EXPECT_THAT(Names(), ElementsAre("file"));
  EXPECT_EQ(FileBytes(path_), "old");
}

}  // namespace
}  // namespace tunerd
