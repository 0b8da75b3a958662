#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "cache/cache.h"
#include "server/common/options.h"
#include "server/gpu/device.h"
#include "server/gpu/worker_process.h"

namespace tunerd {

// What a daemon measures with: its GPU's model and the cuDNNs that it may load.
// Only a worker can ask CUDA and cuDNN, so the answers are kept in the cache
// for the next start. Thread-safe.
class GpuInventory {
 public:
  // Fails if the model stays unknown. An unusable cuDNN is only a warning.
  static absl::StatusOr<std::unique_ptr<GpuInventory>> Learn(
      const DaemonOptions& options, const ServedDevice& device, Cache& cache,
      WorkerProcess& worker);

  const v1::DeviceModel& model() const { return model_; }

  // The default first.
  std::vector<v1::CudnnLibrary> Libraries() const;

  std::vector<std::string> Warnings() const;

  // Fills in the fields that a caller left out, from the first known cuDNN that
  // matches.
  v1::CudnnVersion Complete(const v1::CudnnVersion& named) const;

  // The folder from which a worker may load `version`, which Complete gave.
  // `named_dir` is the caller's. The error says why there is none.
  absl::StatusOr<std::string> FolderFor(const v1::CudnnVersion& version,
                                        const std::string& named_dir) const;

  // Notes which cuDNN a worker found in `wanted`'s folder. FailedPrecondition
  // unless that and its GPU are the ones wanted.
  absl::Status Confirm(const v1::CudnnLibrary& wanted,
                       const worker::Hello& hello);

 private:
  struct Known {
    v1::CudnnLibrary library;
    std::string stamp;  // Changes when the library's file does.
  };

  GpuInventory() = default;

  absl::Status LearnFromWorkers(const DaemonOptions& options,
                                const ServedDevice& device, Cache& cache,
                                WorkerProcess& worker);
  void AddCudnn(const std::string& dir, const v1::CudnnVersion& version);

  v1::DeviceModel model_;
  bool loads_any_ = false;
  std::vector<std::string> unusable_;  // Why, for each configured folder.

  mutable absl::Mutex mutex_;
  std::vector<Known> known_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tunerd
