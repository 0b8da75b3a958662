#pragma once

#include <atomic>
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
#include "server/storage/storage.h"
#include "server/sweeps/backoff.h"
#include "server/sweeps/deepener.h"
#include "server/sweeps/drain_controller.h"
#include "server/sweeps/queue.h"

namespace tunerd {

// The thread that empties the queue: it claims a key, sweeps it, commits the
// result and answers. It also decides when the worker may be on the GPU.
//
// needs_sweep.h says whether a key needs a sweep. The sweeper still skips one
// that cannot succeed: when the denials are known to leave no kernel, when it
// needs more memory than is free, or during a Backoff.
class Sweeper {
 public:
  // These must outlive the sweeper.
  struct Parts {
    const DaemonOptions& options;
    const ServedDevice& device;
    GpuInventory& inventory;
    Storage& storage;
    SweepQueue& queue;
    WorkerProcess& worker;
    Stats& stats;
    DrainController& drain;
  };

  // Fails if the recording that the options ask for cannot be made.
  static absl::StatusOr<std::unique_ptr<Sweeper>> Create(const Parts& parts);

  // Stops, and waits for the thread.
  ~Sweeper();

  void Start();

  // Answers every waiting call, and tells the thread to end.
  void Stop();

  // Thread-safe, and does not ask NVML.
  std::vector<std::string> Warnings() const;

 private:
  using Job = SweepQueue::Job;

  explicit Sweeper(const Parts& parts);

  void Loop();
  void Deepen();
  // If false, the job has been finished or deferred.
  bool MayStart(const Job& job);
  void Handle(const Job& job);
  // Reads the local cache, and then the shared tier if a sweep is still needed.
  absl::StatusOr<KeyState> FindAnywhere(const Job& job);
  // Whether a sweep has found that the denials leave the key no kernel.
  bool IsFutile(const Job& job, const KeyState& state) const;
  // Empty if the job has been deferred.
  std::optional<SweepOutcome> ClaimAndSweep(const Job& job);
  std::optional<SweepOutcome> SweepAndStore(const Job& job,
                                            const KeyState& state);
  SweepOptions OptionsFor(const Job& job, const KeyState& state) const;
  absl::StatusOr<SweepResult> RunSweep(const Job& job, const KeyState& state);
  v1::Decision ExplainFailure(const Job& job, const absl::Status& why);

  // These are for any thread.
  absl::StatusOr<GpuActivity> LookAtGpu();
  bool GpuIsFree();

  const Parts parts_;
  const std::string claimant_;
  std::unique_ptr<Runner> recorder_;
  v1::CudnnVersion recorded_cudnn_;
  Backoff backoff_;
  Deepener deepener_;

  // What to remember of a key's sweeps that produced no entry.
  struct FailedSweep {
    std::vector<v1::Failure> failures;
    // The effort and the denials with which no kernel was left to try.
    std::string futile_scope;
  };
  absl::flat_hash_map<std::string, FailedSweep> failed_sweeps_;

  bool exclusive_ = false;  // The GPU's mode when the worker was started.
  absl::Time stop_worker_at_ = absl::InfiniteFuture();
  absl::Time deepen_at_ = absl::InfiniteFuture();

  std::atomic<bool> processes_hidden_ =
      false;  // NVML would not list processes.
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace tunerd
