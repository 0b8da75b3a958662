#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "server/backoff.h"
#include "server/deepener.h"
#include "server/device.h"
#include "server/identity.h"
#include "server/options.h"
#include "server/queue.h"
#include "server/sharing.h"
#include "server/stats.h"
#include "server/store.h"
#include "server/worker_process.h"

namespace tunerd {

// The thread that empties the queue: it claims a key, sweeps it, commits the
// result and answers. It also decides when the worker may be on the GPU.
class Sweeper {
 public:
  // All of which must outlive the sweeper.
  struct Parts {
    const DaemonOptions& options;
    const ServedDevice& device;
    Identity& identity;
    Store& store;
    SweepQueue& queue;
    WorkerProcess& worker;
    Stats& stats;
    Sharing& sharing;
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
  // Empty if the job has been deferred.
  std::optional<SweepEnd> ClaimAndSweep(const Job& job);
  std::optional<SweepEnd> SweepAndStore(const Job& job, Lookup lookup);
  absl::StatusOr<SweepResult> RunSweep(const Job& job, const Lookup& lookup);
  v1::Decision ExplainFailure(const Job& job, const absl::Status& why);

  bool OthersOnGpu(const GpuActivity& activity) const;
  bool GpuIsFree() const;

  const Parts parts_;
  const std::string claimant_;
  std::unique_ptr<Runner> recorder_;
  v1::CudnnVersion recorded_cudnn_;
  Backoff backoff_;
  Deepener deepener_;

  bool exclusive_ = false;  // The GPU's mode when the worker was started.
  absl::Time dismiss_worker_at_ = absl::InfiniteFuture();
  absl::Time deepen_at_ = absl::InfiniteFuture();

  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace tunerd
