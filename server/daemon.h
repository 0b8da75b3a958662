#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/common/periodic.h"
#include "server/rpc/tuner_handler.h"
#include "server/sweeps/sweeper.h"
#include "tunerd/v1/admin.pb.h"

namespace tunerd {

// The daemon without its sockets. The calls are those of tuner.proto and
// admin.proto. Thread-safe.
class Core {
 public:
  // The options' socket and db must be set, and their folders exist.
  static absl::StatusOr<std::unique_ptr<Core>> Create(DaemonOptions options,
                                                      ServedDevice device);

  // Every Wait must have finished, as it has after Stop.
  ~Core();

  // Lets sweeps begin.
  void Start();
  // Answers all who wait, and ends GPU work for good. Hits go on.
  void Stop();

  const ServedDevice& device() const { return device_; }
  const Stats& stats() const { return stats_; }
  const RemoteSync& remote_sync() const { return remote_sync_; }
  int queue_depth() const { return queue_.depth(); }

  // Decide and Tune.
  TunerHandler& tuner_handler() { return *tuner_handler_; }

  // These may wait for the disk.
  absl::StatusOr<v1::ListEntriesResponse> ListEntries(
      const v1::ListEntriesRequest& request);
  absl::StatusOr<v1::ListRulesResponse> ListRules();
  v1::GetStatusResponse GetStatus();
  absl::StatusOr<v1::ClearResponse> Clear(const v1::ClearRequest& request);
  absl::Status Drain(const v1::DrainRequest& request);
  absl::StatusOr<v1::SetPinResponse> SetPin(const v1::SetPinRequest& request);
  absl::Status SetDenial(const v1::SetDenialRequest& request);
  // `read` gives the next line, or false after the last.
  absl::StatusOr<v1::ImportResponse> Import(
      absl::FunctionRef<bool(v1::ExportLine&)> read);

 private:
  Core(DaemonOptions options, ServedDevice device, std::unique_ptr<Cache> cache,
       std::unique_ptr<remote::Tier> tier);

  // Writes what is outstanding, and logs the cache's new warnings.
  void Flush();
  void FollowDrain() ABSL_LOCKS_EXCLUDED(drain_mutex_);
  void ApplyDrain() ABSL_EXCLUSIVE_LOCKS_REQUIRED(drain_mutex_);

  const DaemonOptions options_;
  const ServedDevice device_;
  const absl::Time started_;
  // Root's marker for this GPU. Empty for the system's daemon and a recording.
  const std::string system_marker_;
  Stats stats_;
  Store store_;
  RemoteSync remote_sync_;
  WorkerProcess worker_;
  SweepQueue queue_;
  WaitingRoom room_;
  std::unique_ptr<GpuInventory> inventory_;
  std::optional<TunerHandler> tuner_handler_;
  std::unique_ptr<Sweeper> sweeper_;
  std::vector<std::string> logged_warnings_;  // The flusher's.
  std::optional<Periodic> flusher_;
  std::optional<Periodic> drain_watch_;

  // Keeps the markers and the queue in step.
  absl::Mutex drain_mutex_;
  bool drained_ ABSL_GUARDED_BY(drain_mutex_) = false;  // By its own owner.
  bool stopped_ ABSL_GUARDED_BY(drain_mutex_) = false;
};

}  // namespace tunerd
