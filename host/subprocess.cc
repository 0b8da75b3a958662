#include "host/subprocess.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "host/files.h"
#include "host/spawn.h"

namespace tunerd {
namespace {

// Blocks every signal in this thread, and so in the threads that it starts.
class SignalBlock {
 public:
  SignalBlock() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  SignalBlock(const SignalBlock&) = delete;
  SignalBlock& operator=(const SignalBlock&) = delete;
  ~SignalBlock() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_ = {};
};

ProcessExit Reap(pid_t pid) {
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0) return {.code = -1};
  if (WIFSIGNALED(status)) return {.code = -1, .signal = WTERMSIG(status)};
  return {.code = WEXITSTATUS(status)};
}

// Sends the child's `fd` to a file in memory, unless the spec has mapped it.
// Unlike a pipe, that needs no draining, and no grandchild can hold it open.
absl::StatusOr<UniqueFd> Capture(int fd, ProcessSpec& spec) {
  UniqueFd file(memfd_create("output", MFD_CLOEXEC));
  if (!file.valid() || fcntl(file.get(), F_SETFL, O_APPEND) != 0) {
    return absl::ErrnoToStatus(errno, "cannot capture a program's output");
  }
  spec.descriptors.emplace(fd, file.get());
  return file;
}

// Of a signal that ends a process; else null. sigabbrev_np needs glibc 2.32.
const char* SignalName(int number) {
#define TUNERD_NAME(name) \
  case SIG##name:         \
    return #name;
  switch (number) {
    TUNERD_NAME(HUP)
    TUNERD_NAME(INT)
    TUNERD_NAME(QUIT)
    TUNERD_NAME(ILL)
    TUNERD_NAME(TRAP)
    TUNERD_NAME(ABRT)
    TUNERD_NAME(BUS)
    TUNERD_NAME(FPE)
    TUNERD_NAME(KILL)
    TUNERD_NAME(USR1)
    TUNERD_NAME(SEGV)
    TUNERD_NAME(USR2)
    TUNERD_NAME(PIPE)
    TUNERD_NAME(ALRM)
    TUNERD_NAME(TERM)
    TUNERD_NAME(XCPU)
    TUNERD_NAME(XFSZ)
    TUNERD_NAME(SYS)
    default:
      return nullptr;
  }
#undef TUNERD_NAME
}

}  // namespace

std::string ProcessExit::Describe() const {
  if (signal != 0) {
    const char* name = SignalName(signal);
    if (name == nullptr) return absl::StrCat("signal ", signal);
    return absl::StrCat("signal ", signal, " (SIG", name, ")");
  }
  return code < 0 ? "an unknown status" : absl::StrCat("exit status ", code);
}

// Each child has a thread that starts it and waits for its end. The kernel
// sends the parent-death signal when the starting *thread* ends, and this one
// never ends before its child.
class Subprocess::Impl {
 public:
  ~Impl() {
    Kill(SIGKILL);
    if (watcher_.joinable()) watcher_.join();
  }

  absl::Status Start(const ProcessSpec& spec) {
    try {
      const SignalBlock block;
      watcher_ = std::thread([this, &spec] { Watch(spec); });
    } catch (const std::system_error& error) {
      return absl::ErrnoToStatus(error.code().value(), "cannot start a thread");
    }
    const absl::MutexLock lock(&mutex_, absl::Condition(&spawned_));
    return pid_.status();
  }

  pid_t pid() const {
    const absl::MutexLock lock(&mutex_);
    return *pid_;
  }

  void Kill(int signal) {
    const absl::MutexLock lock(&mutex_);
    if (pid_.ok() && !ended_) kill(*pid_, signal);
  }

  bool AwaitEnd(absl::Duration timeout) {
    const absl::MutexLock lock(&mutex_);
    return mutex_.AwaitWithTimeout(absl::Condition(&ended_), timeout);
  }

  ProcessExit Wait() {
    const absl::MutexLock lock(&mutex_, absl::Condition(&ended_));
    return exit_;
  }

 private:
  void Watch(const ProcessSpec& spec) {
    const absl::StatusOr<pid_t> pid = Spawn(spec, Parentage::kChild);
    {
      const absl::MutexLock lock(&mutex_);
      pid_ = pid;
      spawned_ = true;
    }
    if (!pid.ok()) return;
    // Leave the child a zombie until Kill can see that it has ended, so that
    // Kill never signals a reused pid.
    siginfo_t info;
    TEMP_FAILURE_RETRY(waitid(P_PID, *pid, &info, WEXITED | WNOWAIT));
    const absl::MutexLock lock(&mutex_);
    exit_ = Reap(*pid);
    ended_ = true;
  }

  mutable absl::Mutex mutex_;
  bool spawned_ ABSL_GUARDED_BY(mutex_) = false;
  absl::StatusOr<pid_t> pid_ ABSL_GUARDED_BY(mutex_);
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  ProcessExit exit_ ABSL_GUARDED_BY(mutex_);
  std::thread watcher_;
};

absl::StatusOr<std::unique_ptr<Subprocess>> Subprocess::Start(
    const ProcessSpec& spec) {
  auto impl = std::make_unique<Impl>();
  RETURN_IF_ERROR(impl->Start(spec));
  return std::unique_ptr<Subprocess>(new Subprocess(std::move(impl)));
}

Subprocess::Subprocess(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Subprocess::~Subprocess() = default;

pid_t Subprocess::pid() const { return impl_->pid(); }

void Subprocess::Kill(int signal) { impl_->Kill(signal); }

std::optional<ProcessExit> Subprocess::Wait(absl::Duration timeout) {
  if (!impl_->AwaitEnd(timeout)) return std::nullopt;
  return impl_->Wait();
}

ProcessExit Subprocess::Wait() { return impl_->Wait(); }

absl::Status StartDetached(const ProcessSpec& spec) {
  if (spec.die_with_parent) {
    return absl::InvalidArgumentError(
        "a detached process cannot die with its parent");
  }
  const SignalBlock block;
  ASSIGN_OR_RETURN(const pid_t middle, Spawn(spec, Parentage::kOrphan));
  Reap(middle);
  return absl::OkStatus();
}

absl::StatusOr<ProcessOutput> RunAndCapture(ProcessSpec spec,
                                            absl::Duration timeout) {
  spec.die_with_parent = true;
  ASSIGN_OR_RETURN(const UniqueFd out, Capture(STDOUT_FILENO, spec));
  ASSIGN_OR_RETURN(const UniqueFd err, Capture(STDERR_FILENO, spec));
  ASSIGN_OR_RETURN(const auto child, Subprocess::Start(spec));
  const std::optional<ProcessExit> exit = child->Wait(timeout);
  std::string errors = ReadToEnd(err.get(), 0);
  if (!exit) {
    return absl::DeadlineExceededError(
        absl::StrCat(spec.argv.front(), " did not end within ",
                     absl::FormatDuration(timeout),
                     errors.empty() ? "" : "; it said: ", errors));
  }
  return ProcessOutput{
      .exit = *exit, .out = ReadToEnd(out.get(), 0), .err = std::move(errors)};
}

}  // namespace tunerd
