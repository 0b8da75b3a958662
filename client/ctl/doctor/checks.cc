#include "client/ctl/doctor/checks.h"

#include <unistd.h>

#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/file_system.h"
#include "base/release.h"
#include "cache/cache.h"
#include "client/job/variables.h"
#include "conv/names.h"
#include "google/protobuf/util/json_util.h"
#include "host/files.h"
#include "host/paths.h"
#include "host/subprocess.h"
#include "host/unix_socket.h"
#include "tunerd/worker/worker.pb.h"

namespace tunerd::ctl::doctor {
namespace {

template <typename... Parts>
Finding Found(const char* check, Verdict verdict, const Parts&... parts) {
  return {check, verdict, absl::StrCat(parts...)};
}

std::string CudaName(int version) {
  return absl::StrFormat("CUDA %d.%d", version / 1000, version % 1000 / 10);
}

std::string CudnnName(const v1::CudnnVersion& version) {
  return absl::StrCat(FormatCudnn(version), " for CUDA ", version.cuda_major());
}

absl::StatusOr<worker::Hello> AskWorker(const std::string& program,
                                        const NvidiaStack& stack) {
  ASSIGN_OR_RETURN(
      const ProcessOutput output,
      RunAndCapture(
          {.argv = {program, "--identify", "--cudnn-dir", stack.cudnn->dir()},
           .environment = {{"CUDA_VISIBLE_DEVICES", stack.gpu->uuid},
                           {"LD_PRELOAD", std::nullopt}}},
          absl::Minutes(1)));
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;  // Another release's.
  worker::Hello hello;
  if (google::protobuf::util::JsonStringToMessage(output.out, &hello, options)
          .ok() &&
      (output.exit.ok() || hello.has_error())) {
    return hello;
  }
  return absl::InternalError(absl::StrCat(
      program, " gave no answer and ended with ", output.exit.Describe(),
      output.err.empty() ? "" : ": ", absl::StripAsciiWhitespace(output.err)));
}

std::string FixForSocket(const std::string& socket) {
  switch (ConnectUnix(socket).status().code()) {
    case absl::StatusCode::kNotFound:
      return absl::StrCat(
          "start tunerd with that --socket, or correct --socket or ",
          kSocketVariable);
    case absl::StatusCode::kPermissionDenied:
      return "ask its owner for access, or add --user to have your own daemon";
    case absl::StatusCode::kInvalidArgument:
      return absl::StrCat("correct --socket or ", kSocketVariable);
    default:
      return "the daemon is stopped or stuck, so restart it";
  }
}

Finding CheckFutureCache(const std::string& path) {
  if (IsNetworkFileSystem(path)) {
    return Found("cache", Verdict::kFailed, path,
                 " would be on a network file system, where SQLite is not "
                 "safe; set TUNERD_DB to a file on a local disk");
  }
  if (!CanCreateIn(ParentFolder(path))) {
    return Found("cache", Verdict::kFailed, path,
                 " cannot be created; make its folder writable, or set "
                 "TUNERD_DB to another file");
  }
  return Found("cache", Verdict::kOk, "none yet; it will be ", path);
}

absl::StatusOr<uint64_t> CountSoundEntries(const std::string& path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Cache> cache,
                   Cache::Open(path, {.access = Cache::Access::kRead}));
  RETURN_IF_ERROR(cache->CheckIntegrity());
  return cache->Count();
}

}  // namespace

Finding CheckRecording(const std::string& file) {
  if (access(file.c_str(), R_OK) != 0) {
    return Found("recording", Verdict::kFailed,
                 absl::ErrnoToStatus(errno, file).message(),
                 "; name a file that tunerd --record wrote");
  }
  return Found("recording", Verdict::kOk, file,
               ", which needs no driver, GPU or cuDNN");
}

Finding CheckDriver(const NvidiaStack& stack) {
  const absl::StatusOr<Driver>& driver = stack.driver;
  if (!driver.ok()) {
    return Found("driver", Verdict::kFailed, driver.status().message());
  }
  return Found("driver", Verdict::kOk, "NVIDIA ", driver->version);
}

Finding CheckGpu(const NvidiaStack& stack) {
  if (!stack.driver.ok()) {
    return Found("gpu", Verdict::kSkipped, "needs the driver");
  }
  const absl::StatusOr<Gpu>& gpu = stack.gpu;
  if (!gpu.ok()) return Found("gpu", Verdict::kFailed, gpu.status().message());
  return Found("gpu", Verdict::kOk, gpu->name, ", ", gpu->uuid);
}

Finding CheckCudnn(const NvidiaStack& stack) {
  const absl::StatusOr<v1::CudnnLibrary>& cudnn = stack.cudnn;
  if (!cudnn.ok()) {
    return Found("cudnn", Verdict::kFailed, cudnn.status().message());
  }
  return Found("cudnn", Verdict::kOk, CudnnName(cudnn->version()), " in ",
               cudnn->dir());
}

Finding CheckRuntime(const NvidiaStack& stack) {
  if (!stack.driver.ok() || !stack.cudnn.ok()) {
    return Found("runtime", Verdict::kSkipped, "needs the driver and cuDNN");
  }
  const int offered = stack.driver->cuda_version;
  const int needed = stack.cudnn->version().cuda_major();
  if (offered == 0) {
    return Found("runtime", Verdict::kSkipped,
                 "the driver does not say which CUDA it runs");
  }
  // Any driver of the same major release of CUDA is new enough.
  if (offered / 1000 < needed) {
    return Found("runtime", Verdict::kFailed, "the driver is too old: it runs ",
                 CudaName(offered), ", and cuDNN was built for CUDA ", needed,
                 "; upgrade the driver, or install PyTorch or cuDNN built for "
                 "CUDA ",
                 offered / 1000);
  }
  return Found("runtime", Verdict::kOk, "the driver runs ", CudaName(offered),
               ", and cuDNN needs CUDA ", needed);
}

Finding CheckWorker(const NvidiaStack& stack, bool daemon_runs) {
  const absl::StatusOr<std::string> program = FindProgram("tunerd-worker");
  if (!program.ok()) {
    return Found("worker", daemon_runs ? Verdict::kWarning : Verdict::kFailed,
                 program.status().message(),
                 " (./dev build makes it only where it finds the CUDA Toolkit "
                 "and cuDNN 9)");
  }
  if (!stack.gpu.ok() || !stack.cudnn.ok()) {
    return Found("worker", Verdict::kSkipped, "needs a GPU and cuDNN");
  }
  const absl::StatusOr<worker::Hello> hello = AskWorker(*program, stack);
  if (!hello.ok()) {
    return Found(
        "worker", Verdict::kFailed, hello.status().message(),
        "; see that nvidia-smi works, then build or install tunerd again");
  }
  if (hello->release() != Release()) {
    return Found("worker", Verdict::kFailed, *program, " is of release ",
                 hello->release(), ", not ", Release(),
                 "; install all of tunerd from one release");
  }
  if (hello->has_error()) {
    return Found("worker", Verdict::kFailed, hello->error().message());
  }
  return Found("worker", Verdict::kOk, *program, " works with ",
               hello->device().name(), " and cuDNN ",
               FormatCudnn(hello->cudnn()));
}

Finding CheckAbsentDaemon(bool system_only) {
  if (system_only) {
    return Found(
        "daemon", Verdict::kWarning, "none runs in ", SystemRuntimeDir(),
        "; start tunerd as root, or leave out --system to have your own");
  }
  if (const auto program = FindProgram("tunerd"); !program.ok()) {
    return Found("daemon", Verdict::kFailed, "none runs, and ",
                 program.status().message());
  }
  return Found("daemon", Verdict::kOk,
               "none runs yet; tunerctl tune starts your own");
}

std::vector<Finding> CheckDaemon(const DaemonReply& reply) {
  const std::string& socket = reply.endpoint.socket;
  if (!reply.status.ok()) {
    return {Found("daemon", Verdict::kFailed, reply.status.status().message(),
                  "; ", FixForSocket(socket))};
  }
  std::vector<Finding> findings = {Found("daemon", Verdict::kOk, "tunerd ",
                                         reply.status->version(),
                                         " answers on ", socket)};
  for (const std::string& warning : reply.status->warnings()) {
    findings.push_back(Found("daemon", Verdict::kWarning, warning));
  }
  return findings;
}

Finding CheckMatch(const DaemonReply& reply, const CudnnChoice& choice,
                   const NvidiaStack& stack) {
  const std::string& socket = reply.endpoint.socket;
  const absl::StatusOr<v1::CudnnLibrary> library =
      choice.Match(stack.cudnn, socket, *reply.status);
  if (library.ok()) {
    return Found("match", Verdict::kOk, "the daemon on ", socket,
                 " serves cuDNN ", CudnnName(library->version()));
  }
  if (!absl::IsFailedPrecondition(library.status())) {
    return Found("match", Verdict::kSkipped, "there is no cuDNN to compare");
  }
  return Found("match", Verdict::kFailed, library.status().message(),
               "; restart it with --cudnn-dir ",
               stack.cudnn.ok() ? stack.cudnn->dir() : "DIR",
               ", or add --user to have your own daemon");
}

Finding CheckCache(const std::string& path, bool own) {
  if (!own && access(path.c_str(), R_OK) != 0) {
    return Found("cache", Verdict::kSkipped, path,
                 " can be read by its daemon's owner only");
  }
  if (!PathExists(path)) return CheckFutureCache(path);
  const absl::StatusOr<uint64_t> entries = CountSoundEntries(path);
  if (!entries.ok()) {
    const absl::string_view fault = entries.status().message();
    return Found("cache", Verdict::kFailed,
                 absl::StrContains(fault, path) ? "" : path + ": ", fault,
                 absl::IsDataLoss(entries.status())
                     ? "; to start afresh, stop its daemons and delete it with "
                       "its -wal and -shm files"
                     : "");
  }
  if (own &&
      (access(path.c_str(), W_OK) != 0 || !CanCreateIn(ParentFolder(path)))) {
    return Found("cache", Verdict::kFailed, path,
                 " cannot be written; make it and its folder writable, or set "
                 "TUNERD_DB to another file");
  }
  return Found("cache", Verdict::kOk, path, " is sound, with ",
               Counted(*entries, "entry", "entries"));
}

}  // namespace tunerd::ctl::doctor
