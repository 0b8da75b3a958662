#include "client/ctl/run/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/text.h"
#include "base/unique_fd.h"
#include "host/files.h"

namespace tunerd::ctl {
namespace {

constexpr std::array kPassedOn = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                  SIGUSR1, SIGUSR2, SIGALRM};

sigset_t SetOf(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

// A terminal, a shell's `kill %1`, systemd and Slurm signal the job along with
// us, and nothing in the signal says so. A second, idle child does: what has
// reached it has reached the job.
class Witness {
 public:
  Witness() {
    std::array<int, 2> ends = {};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      return;
    }
    line_.Reset(ends[0]);
    const UniqueFd far_end(ends[1]);
    pid_ = fork();
    if (pid_ != 0) return;
    line_.Reset();
    Testify(far_end.get());
  }
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;

  ~Witness() {
    if (pid_ <= 0) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  bool Received(int signal) const {
    bool received = false;
    return send(line_.get(), &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
           read(line_.get(), &received, sizeof received) > 0 && received;
  }

 private:
  // Whoever signals tunerctl by its name or command line must not hit this too.
  static void Rename() {
    constexpr char kName[] = "signal-witness";
    prctl(PR_SET_NAME, kName);
    const UniqueFd line(open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC));
    const size_t size = ReadToEnd(line.get(), 0).size();
    if (size >= sizeof kName)
      std::strncpy(program_invocation_name, kName, size);
  }

  [[noreturn]] static void Testify(int line) {
    Rename();
    // A service manager signals one process after the other.
    constexpr timespec kGrace = {.tv_nsec = 50'000'000};
    for (int signal = 0; read(line, &signal, sizeof signal) > 0;) {
      const sigset_t set = SetOf(signal);
      const bool received = sigtimedwait(&set, nullptr, &kGrace) == signal;
      send(line, &received, sizeof received, MSG_NOSIGNAL);
    }
    _exit(0);
  }

  UniqueFd line_;
  pid_t pid_ = -1;
};

}  // namespace

// While SIGCHLD is ignored, no exit status is kept.
JobProcess::JobProcess()
    : held_(SetOf(SIGCHLD)), inherited_sigchld_(std::signal(SIGCHLD, SIG_DFL)) {
  for (const int signal : kPassedOn) sigaddset(&held_, signal);
  pthread_sigmask(SIG_BLOCK, &held_, &inherited_mask_);
}

absl::StatusOr<ProcessExit> JobProcess::Run(std::vector<std::string> argv) {
  const pid_t self = getpid();
  const pid_t job = fork();
  if (job < 0) return absl::ErrnoToStatus(errno, "cannot start the job");
  if (job == 0) Exec(std::move(argv), self);

  const Witness witness;
  int status = 0;
  while (waitpid(job, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&held_, nullptr);
    if (signal < 0 || signal == SIGCHLD) continue;
    signalled_ = true;
    if (!witness.Received(signal) || getpgid(job) != getpgrp()) {
      kill(job, signal);
    }
  }
  if (WIFEXITED(status)) return ProcessExit{.code = WEXITSTATUS(status)};
  return ProcessExit{.code = -1, .signal = WTERMSIG(status)};
}

void JobProcess::SucceedOnSignal() const {
  for (const int signal : kPassedOn) {
    // A shell stops its script at Ctrl-C only if the command died of it.
    if (signal == SIGINT || signal == SIGQUIT) continue;
    if (std::signal(signal, [](int) { _exit(0); }) == SIG_IGN) {
      std::signal(signal, SIG_IGN);
    }
  }
  pthread_sigmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

void JobProcess::Exec(std::vector<std::string> argv, pid_t parent) const {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  std::signal(SIGCHLD, inherited_sigchld_);
  pthread_sigmask(SIG_SETMASK, &inherited_mask_, nullptr);

  std::vector<char*> words(argv.size() + 1, nullptr);
  for (size_t i = 0; i < argv.size(); ++i) words[i] = argv[i].data();
  execvp(words[0], words.data());
  const int error = errno;
  dprintf(STDERR_FILENO, "tunerctl: cannot run %s: %s\n",
          Printable(argv[0]).c_str(), std::strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

void DieOf(int signal) {
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(signal, SIG_DFL);
  const sigset_t set = SetOf(signal);
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
  raise(signal);
  _exit(128 + signal);  // A container's first process cannot signal itself.
}

}  // namespace tunerd::ctl
