#include "server/gpu/worker_process.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "absl/strings/match.h"
#include "base/clock.h"
#include "base/release.h"
#include "base/status.h"
#include "host/paths.h"
#include "server/common/log.h"
#include "tuner/protocol.h"

namespace tunerd {
namespace {

// Loading the libraries takes many seconds from a cold disk.
constexpr absl::Duration kStartTimeout = absl::Seconds(30);

// Variables that would put a client's hooks into the worker, change cuDNN's
// arithmetic, timing or lists, or let the worker speak to systemd.
constexpr const char* kWithheldVariables[] = {
    "LD_PRELOAD=", "NVIDIA_TF32_OVERRIDE=", "CUDNN_LOG", "CUDNN_ERRATA",
    "CUDA_MPS_",   "NOTIFY_SOCKET="};

// CUDA joins the MPS server that it finds in this folder, where a kernel's
// fault would end the server's other clients. Nobody can create this one, and
// without a server CUDA makes an ordinary context.
constexpr char kNoMpsFolder[] = "/proc/no-mps";

absl::Status WorkerInterrupted() {
  return absl::CancelledError("the worker was told to leave the GPU");
}

// A worker that cannot start is not the fault of the step that needed it.
absl::Status AsStartFailure(const absl::Status& status) {
  if (status.ok() || absl::IsCancelled(status) || absl::IsUnavailable(status))
    return status;
  return absl::FailedPreconditionError(status.message());
}

}  // namespace

WorkerProcess::WorkerProcess(std::string program, const ServedDevice& device,
                             Stats& stats)
    : program_(std::move(program)), device_(device), stats_(stats) {}

absl::StatusOr<ProcessSpec> WorkerProcess::Command(
    const std::string& cudnn_dir) const {
  const bool replay = !device_.replay_file.empty();
  ProcessSpec spec{.argv = {program_}, .die_with_parent = true};
  if (program_.empty()) {
    ASSIGN_OR_RETURN(spec.argv[0], FindProgram(replay ? "tunerd-replay-worker"
                                                      : "tunerd-worker"));
  }
  if (replay) {
    spec.argv.push_back(device_.replay_file);
  } else if (!cudnn_dir.empty()) {
    spec.argv.insert(spec.argv.end(), {"--cudnn-dir", cudnn_dir});
  }
  spec.environment["CUDA_VISIBLE_DEVICES"] = device_.uuid;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string setting = *next;
    for (const char* prefix : kWithheldVariables) {
      if (absl::StartsWith(setting, prefix)) {
        spec.environment[setting.substr(0, setting.find('='))] = std::nullopt;
      }
    }
  }
  spec.environment["CUDA_MPS_PIPE_DIRECTORY"] = kNoMpsFolder;
  return spec;
}

absl::StatusOr<worker::Hello> WorkerProcess::Spawn(
    const std::string& cudnn_dir) {
  ASSIGN_OR_RETURN(ProcessSpec spec, Command(cudnn_dir));
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make the worker's socket");
  }
  UniqueFd ours(ends[0]);
  {
    const UniqueFd theirs(ends[1]);
    spec.descriptors[kWorkerFd] = theirs.get();
    absl::MutexLock lock(&mutex_);
    if (interrupted_) return WorkerInterrupted();
    ASSIGN_OR_RETURN(process_, Subprocess::Start(spec));
  }
  socket_ = std::move(ours);
  ++stats_.worker_starts;

  worker::Hello hello;
  const absl::Status heard =
      ReceiveMessage(socket_.get(), kStartTimeout, hello);
  if (!heard.ok()) {
    return Annotate(Lose(heard, kStartTimeout), "cannot start " + spec.argv[0]);
  }
  if (hello.release() != Release()) {
    Stop();
    return absl::FailedPreconditionError(absl::StrCat(
        spec.argv[0], " is of release ", hello.release(), " and the daemon of ",
        Release(), ": restart the daemon, or install both anew"));
  }
  return hello;
}

absl::StatusOr<worker::Hello> WorkerProcess::Identify(
    const std::string& cudnn_dir) {
  Stop();
  absl::StatusOr<worker::Hello> hello = Spawn(cudnn_dir);
  Stop();
  return hello;
}

void WorkerProcess::Use(const v1::CudnnLibrary& cudnn, HelloCheck check) {
  // An idle worker says nothing, so a readable socket means that it has died.
  pollfd ended = {.fd = socket_.get(), .events = POLLIN};
  if (cudnn.SerializeAsString() != cudnn_.SerializeAsString() ||
      poll(&ended, 1, 0) > 0) {
    Stop();
  }
  cudnn_ = cudnn;
  check_ = std::move(check);
}

absl::Status WorkerProcess::Start() {
  ASSIGN_OR_RETURN(const worker::Hello hello, Spawn(cudnn_.dir()));
  absl::Status usable =
      hello.has_error() ? FromError(hello.error()) : check_(hello);
  if (!usable.ok()) Stop();
  return usable;
}

absl::StatusOr<worker::Result> WorkerProcess::Do(const worker::Step& step,
                                                 absl::Duration timeout) {
  if (!socket_.valid()) RETURN_IF_ERROR(AsStartFailure(Start()));
  worker::Result result;
  absl::Status answered = SendMessage(socket_.get(), step);
  if (answered.ok()) answered = ReceiveMessage(socket_.get(), timeout, result);
  if (!answered.ok()) return Lose(answered, timeout);
  if (!result.has_error()) return result;
  if (!result.error().fatal()) return FromError(result.error());

  Stop();
  ++stats_.worker_failures;
  LogWarning("the worker gave up: " + result.error().message());
  return KernelFault(result.error().message());
}

absl::Status WorkerProcess::Lose(const absl::Status& silence,
                                 absl::Duration timeout) {
  const ProcessExit exit = Reap();
  // A terminal or a service manager signals the daemon's children too, and no
  // kernel may be banned for that.
  if (interrupted() || exit.signal == SIGTERM || exit.signal == SIGINT ||
      exit.signal == SIGHUP) {
    return WorkerInterrupted();
  }
  ++stats_.worker_failures;
  const std::string message =
      absl::IsDeadlineExceeded(silence)
          ? absl::StrCat("the worker was killed after ",
                         absl::FormatDuration(timeout), " without an answer")
          : absl::StrCat("the worker ended with ", exit.Describe());
  LogWarning(message);
  if (exit.signal == SIGSEGV || exit.signal == SIGILL ||
      exit.signal == SIGFPE) {
    return KernelFault(message);
  }
  return {silence.code(), message};
}

ProcessExit WorkerProcess::Reap() {
  std::shared_ptr<Subprocess> process;
  {
    absl::MutexLock lock(&mutex_);
    process = process_;
  }
  // Killing is safe: the worker has nothing to save, and one that is already
  // dying keeps its exit status.
  process->Kill();
  const ProcessExit exit = process->Wait();
  socket_.Reset();
  absl::MutexLock lock(&mutex_);
  process_ = nullptr;
  return exit;
}

absl::Time WorkerProcess::Now() const { return Clock::Steady().Now(); }

void WorkerProcess::Stop() {
  if (socket_.valid()) Reap();
}

void WorkerProcess::Resume() {
  // The kill may have come after the last step.
  if (interrupted()) Stop();
  absl::MutexLock lock(&mutex_);
  interrupted_ = false;
}

void WorkerProcess::Interrupt() {
  absl::MutexLock lock(&mutex_);
  interrupted_ = true;
  if (process_ != nullptr) process_->Kill();
}

bool WorkerProcess::interrupted() const {
  absl::MutexLock lock(&mutex_);
  return interrupted_;
}

bool WorkerProcess::AwaitGone(absl::Duration timeout) const {
  const auto gone = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return process_ == nullptr;
  };
  absl::MutexLock lock(&mutex_);
  return mutex_.AwaitWithTimeout(absl::Condition(&gone), timeout);
}

int WorkerProcess::pid() const {
  absl::MutexLock lock(&mutex_);
  return process_ != nullptr ? process_->pid() : 0;
}

}  // namespace tunerd
