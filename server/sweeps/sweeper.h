#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/common/options.h"
#include "server/common/stats.h"
#include "server/gpu/device.h"
#include "server/gpu/gpu_inventory.h"
#include "server/gpu/worker_process.h"
#include "server/storage/remote_sync.h"
#include "server/storage/store.h"
#include "server/sweeps/backoff.h"
#include "server/sweeps/deepener.h"
#include "server/sweeps/queue.h"

namespace tunerd {

// The thread that empties the queue: it claims a key, sweeps it, commits the
// result and answers. It also decides when the worker may be on the GPU.
class Sweeper {
 public:
  // All of which must outlive the sweeper.
  struct Parts {
    const DaemonOptions& options;
    const ServedDevice& device;
    GpuInventory& inventory;
    Store& store;
    SweepQueue& queue;
    WorkerProcess& worker;
    Stats& stats;
    RemoteSync& remote_sync;
    // Brings the queue up to date with the drain markers.
    std::function<void()> follow_drain;
  };

  // Fails if the recording that the options ask for cannot be made.
  static absl::StatusOr<std::unique_ptr<Sweeper>> Create(const Parts& parts);

  // Stops, and waits for the thread.
  ~Sweeper();

  void Start();

  // Answers all who wait, and has the thread end.
  void Stop();

  // Thread-safe, and does not ask NVML.
  std::vector<std::string> Warnings() const;

 private:
  using Job = SweepQueue::Job;

  explicit Sweeper(const Parts& parts);

  void Loop();
  void Deepen();
  // If not, the job has been finished or deferred.
  bool MayStart(const Job& job);
  void Handle(const Job& job);
  // Looks in the shared tier too, unless the stored entry settles the job.
  absl::StatusOr<Lookup> FindAnywhere(const Job& job);
  // Whether a sweep has found that the denials leave the key no kernel.
  bool IsFutile(const Job& job, const Lookup& lookup) const;
  // Empty if the job has been deferred.
  std::optional<SweepEnd> ClaimAndSweep(const Job& job);
  std::optional<SweepEnd> SweepAndStore(const Job& job, Lookup lookup);
  SweepOptions OptionsFor(const Job& job, const Lookup& lookup) const;
  absl::StatusOr<SweepResult> RunSweep(const Job& job, const Lookup& lookup);
  v1::Decision ExplainFailure(const Job& job, const absl::Status& why);

  // These are for any thread.
  absl::StatusOr<GpuActivity> LookAtGpu();
  bool OthersOnGpu(const GpuActivity& activity) const;
  bool GpuIsFree();

  const Parts parts_;
  const std::string claimant_;
  std::unique_ptr<Runner> recorder_;
  v1::CudnnVersion recorded_cudnn_;
  Backoff backoff_;
  Deepener deepener_;

  // What sweeps that gave no entry have shown of a key.
  struct Lessons {
    std::vector<v1::Failure> failures;
    std::string futile_scope;  // In which no kernel was left to try.
  };
  absl::flat_hash_map<std::string, Lessons> lessons_;

  bool exclusive_ = false;  // The GPU's mode when the worker was started.
  absl::Time dismiss_worker_at_ = absl::InfiniteFuture();
  absl::Time deepen_at_ = absl::InfiniteFuture();

  std::atomic<bool> blind_ = false;  // NVML would not list processes.
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace tunerd
