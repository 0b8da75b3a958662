#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/periodic.h"
#include "server/rpc/admin_handler.h"
#include "server/rpc/savings_handler.h"
#include "server/rpc/status_handler.h"
#include "server/rpc/tuner_handler.h"
#include "server/sweeps/sweeper.h"

namespace tunerd {

// Owns and connects all parts of the daemon except its sockets. Thread-safe.
class Daemon {
 public:
  // `options.socket` and `options.db` must be set, and their folders exist.
  static absl::StatusOr<std::unique_ptr<Daemon>> Create(DaemonOptions options,
                                                        ServedDevice device);

  // Every PendingCall must have finished. Stop makes sure of that.
  ~Daemon();

  // Lets sweeps begin.
  void Start();
  // Answers every waiting call and ends GPU work for good. Hits are still
  // served.
  void Stop();

  TunerHandler& tuner_handler() { return *tuner_handler_; }
  StatusHandler& status_handler() { return *status_handler_; }
  SavingsHandler& savings_handler() { return savings_handler_; }
  AdminHandler& admin_handler() { return *admin_handler_; }

  const ServedDevice& device() const { return device_; }
  const Stats& stats() const { return stats_; }
  const Storage& storage() const { return storage_; }
  int queue_depth() const { return queue_.depth(); }

 private:
  Daemon(DaemonOptions options, ServedDevice device,
         std::unique_ptr<Cache> cache, std::unique_ptr<remote::Tier> tier);

  // Creates the parts that need to know the GPU's model.
  absl::Status Init();
  // Flushes the storage, and logs the cache's new warnings.
  void Flush();

  const DaemonOptions options_;
  const ServedDevice device_;
  Stats stats_;
  Storage storage_;
  WorkerProcess worker_;
  SweepQueue queue_;
  FairShare waiting_calls_;
  DrainController drain_;
  SavingsHandler savings_handler_{storage_.cache(), stats_};
  std::unique_ptr<GpuInventory> inventory_;
  std::unique_ptr<Sweeper> sweeper_;
  std::unique_ptr<TunerHandler> tuner_handler_;
  std::unique_ptr<StatusHandler> status_handler_;
  std::unique_ptr<AdminHandler> admin_handler_;
  std::vector<std::string> logged_warnings_;  // Used by Flush.
  std::optional<Periodic> flusher_;
  std::optional<Periodic> drain_poller_;
};

}  // namespace tunerd
