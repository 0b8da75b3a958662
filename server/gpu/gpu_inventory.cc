#include "server/gpu/gpu_inventory.h"

#include <sys/stat.h>

#include <algorithm>
#include <optional>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "conv/names.h"
#include "host/cudnn_install.h"
#include "server/common/log.h"
#include "tuner/protocol.h"
#include "tuner/replay/recording.h"

namespace tunerd {
namespace {

bool SameCudnn(const v1::CudnnVersion& a, const v1::CudnnVersion& b) {
  return a.version() == b.version() && a.cuda_major() == b.cuda_major();
}

std::string CudnnWithCuda(const v1::CudnnVersion& cudnn) {
  std::string text = FormatCudnn(cudnn);
  if (cudnn.cuda_major() != 0) {
    absl::StrAppend(&text, " for CUDA ", cudnn.cuda_major());
  }
  return text;
}

// Empty if `dir` holds no library.
std::string LibraryStamp(const std::string& dir) {
  const std::string path = dir + "/libcudnn.so.9";
  struct stat file {};
  if (dir.empty() || stat(path.c_str(), &file) != 0) return "";
  return absl::StrCat("cudnn ", file.st_size, " ", file.st_mtim.tv_sec, ".",
                      file.st_mtim.tv_nsec, " ", path);
}

// Stored facts only save starting a worker, so these two ignore errors.
template <typename Message>
std::optional<Message> RecallFact(Cache& cache, const std::string& name) {
  const absl::StatusOr<std::optional<std::string>> bytes = cache.Fact(name);
  Message message;
  if (bytes.ok() && bytes->has_value() && message.ParseFromString(**bytes)) {
    return message;
  }
  return std::nullopt;
}

void RememberFact(Cache& cache, const std::string& name,
                  const google::protobuf::MessageLite& fact) {
  const absl::Status stored = cache.PutFact(name, fact.SerializeAsString());
  if (!stored.ok()) {
    LogWarning(absl::StrCat("cannot remember ", name, ": ", stored.message()));
  }
}

absl::Status HelloStatus(const absl::StatusOr<worker::Hello>& hello) {
  if (hello.ok() && hello->has_error()) return FromError(hello->error());
  return hello.status();
}

}  // namespace

absl::StatusOr<std::unique_ptr<GpuInventory>> GpuInventory::Learn(
    const DaemonOptions& options, const ServedDevice& device, Cache& cache,
    WorkerProcess& worker) {
  std::unique_ptr<GpuInventory> inventory(new GpuInventory);
  if (device.replay_file.empty()) {
    inventory->loads_any_ = options.user;
    RETURN_IF_ERROR(
        inventory->LearnFromWorkers(options, device, cache, worker));
  } else {
    ASSIGN_OR_RETURN(const worker::Header header,
                     ReadRecordingHeader(device.replay_file));
    inventory->model_ = ReplayDevice(header);
    inventory->AddCudnn("", header.cudnn());
  }
  return inventory;
}

absl::Status GpuInventory::LearnFromWorkers(const DaemonOptions& options,
                                            const ServedDevice& device,
                                            Cache& cache,
                                            WorkerProcess& worker) {
  const std::string model_fact =
      absl::StrCat("device ", device.uuid, " ", device.driver_version);
  std::optional model = RecallFact<v1::DeviceModel>(cache, model_fact);
  const auto ask = [&](const std::string& dir) {
    absl::StatusOr<worker::Hello> hello = worker.Identify(dir);
    if (!model && hello.ok() && !hello->device().name().empty()) {
      model = hello->device();
      RememberFact(cache, model_fact, *model);
    }
    return hello;
  };
  const auto add = [&](const absl::StatusOr<std::string>& dir) -> absl::Status {
    RETURN_IF_ERROR(dir.status());
    const std::string stamp = LibraryStamp(*dir);
    std::optional version = RecallFact<v1::CudnnVersion>(cache, stamp);
    if (!version || !model) {
      const absl::StatusOr<worker::Hello> hello = ask(*dir);
      RETURN_IF_ERROR(Annotate(HelloStatus(hello), *dir));
      version = hello->cudnn();
      RememberFact(cache, stamp, *version);
    }
    AddCudnn(*dir, *version);
    return absl::OkStatus();
  };

  std::vector<absl::StatusOr<std::string>> dirs;
  for (const std::string& dir : options.cudnn_dirs) {
    dirs.push_back(ResolveCudnnDir(dir));
  }
  if (dirs.empty()) dirs.push_back(FindSystemCudnn());
  for (const absl::StatusOr<std::string>& dir : dirs) {
    if (const absl::Status added = add(dir); !added.ok()) {
      unusable_.push_back(absl::StrCat("cannot use cuDNN: ", added.message()));
    }
  }

  const absl::Status asked = model ? absl::OkStatus() : HelloStatus(ask(""));
  if (!model) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot identify ", device.uuid, ": ", asked.message()));
  }
  model_ = *model;
  return absl::OkStatus();
}

void GpuInventory::AddCudnn(const std::string& dir,
                            const v1::CudnnVersion& version) {
  std::string stamp = LibraryStamp(dir);
  absl::MutexLock lock(&mutex_);
  auto known = std::ranges::find(
      known_, dir, [](const Known& k) { return k.library.dir(); });
  if (known == known_.end()) known = known_.emplace(known);
  known->library.set_dir(dir);
  *known->library.mutable_version() = version;
  known->stamp = std::move(stamp);
}

std::vector<v1::CudnnLibrary> GpuInventory::Libraries() const {
  std::vector<v1::CudnnLibrary> libraries;
  absl::ReaderMutexLock lock(&mutex_);
  libraries.reserve(known_.size());
  for (const Known& known : known_) libraries.push_back(known.library);
  return libraries;
}

std::vector<std::string> GpuInventory::Warnings() const { return unusable_; }

v1::CudnnVersion GpuInventory::Complete(const v1::CudnnVersion& named) const {
  if (named.version() != 0 && named.cuda_major() != 0) return named;
  absl::ReaderMutexLock lock(&mutex_);
  for (const Known& known : known_) {
    const v1::CudnnVersion& version = known.library.version();
    if (named.version() == 0 || named.version() == version.version()) {
      return version;
    }
  }
  return named;
}

absl::StatusOr<std::string> GpuInventory::FolderFor(
    const v1::CudnnVersion& version, const std::string& named_dir) const {
  std::vector<Known> known;
  {
    absl::ReaderMutexLock lock(&mutex_);
    known = known_;
  }
  // A wrong guess is harmless, because Confirm checks what the worker really
  // loads.
  const bool may_guess = version.version() != 0 && version.cuda_major() != 0;
  std::optional<std::string> replaced;
  std::vector<std::string> names;
  for (const auto& [library, stamp] : known) {
    if (const std::string now = LibraryStamp(library.dir()); now != stamp) {
      if (!now.empty()) replaced = library.dir();
    } else if (SameCudnn(library.version(), version)) {
      return library.dir();
    } else {
      names.push_back(CudnnWithCuda(library.version()));
    }
  }
  if (may_guess && loads_any_ && !named_dir.empty()) {
    return ResolveCudnnDir(named_dir);
  }
  if (may_guess && replaced) return *replaced;

  std::vector<std::string> parts = unusable_;
  parts.insert(parts.begin(),
               names.empty() ? "the daemon has no cuDNN"
                             : absl::StrCat("the daemon has cuDNN ",
                                            absl::StrJoin(names, " and "),
                                            ", not ", CudnnWithCuda(version)));
  // A recording has no folder, and takes none.
  if (known.empty() || !known.front().library.dir().empty()) {
    parts.emplace_back("its owner can add one with --cudnn-dir");
  }
  return absl::NotFoundError(absl::StrJoin(parts, "; "));
}

absl::Status GpuInventory::Confirm(const v1::CudnnLibrary& wanted,
                                   const worker::Hello& hello) {
  if (hello.device().SerializeAsString() != model_.SerializeAsString()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the worker's GPU is {", hello.device().ShortDebugString(),
                     "}, not {", model_.ShortDebugString(), "}"));
  }
  AddCudnn(wanted.dir(), hello.cudnn());
  if (SameCudnn(hello.cudnn(), wanted.version())) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the worker found cuDNN ", CudnnWithCuda(hello.cudnn()), " in ",
      wanted.dir(), ", not ", CudnnWithCuda(wanted.version())));
}

}  // namespace tunerd
