#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/synchronization/mutex.h"
#include "base/unique_fd.h"
#include "host/subprocess.h"
#include "server/common/stats.h"
#include "server/gpu/device.h"
#include "tuner/runner.h"

namespace tunerd {

// The Runner that owns the worker: at most one process, started by the first
// step that finds none. One thread drives it; any may call Interrupt and
// the const methods.
class WorkerProcess : public Runner {
 public:
  // Checks a new worker's Hello. An error means that it must not be used.
  using HelloCheck = std::function<absl::Status(const worker::Hello&)>;

  // An empty `program` means the one installed with the daemon.
  WorkerProcess(std::string program, const ServedDevice& device, Stats& stats);

  // Runs a worker only to hear its Hello, which may hold an error.
  absl::StatusOr<worker::Hello> Identify(const std::string& cudnn_dir);

  // Has the following steps use `cudnn`, and stops a worker that has another.
  void Use(const v1::CudnnLibrary& cudnn, HelloCheck check);

  absl::StatusOr<worker::Result> Do(const worker::Step& step,
                                    absl::Duration timeout) override;
  absl::Time Now() const override;

  // Returns once there is no worker, and so no GPU memory is held.
  void Stop();

  // Undoes Interrupt.
  void Resume();

  // Kills the worker without waiting for it. The step in flight and all later
  // ones are Cancelled.
  void Interrupt();
  bool interrupted() const;

  // False if there is still a worker after `timeout`.
  bool AwaitGone(absl::Duration timeout) const;

  // 0 while there is no worker.
  int pid() const;

 private:
  absl::StatusOr<ProcessSpec> Command(const std::string& cudnn_dir) const;
  absl::StatusOr<worker::Hello> Spawn(const std::string& cudnn_dir);
  absl::Status Start();
  ProcessExit Reap();
  // Ends a worker that did not answer, and says what became of it.
  absl::Status Lose(const absl::Status& silence, absl::Duration timeout);

  const std::string program_;
  const ServedDevice& device_;
  Stats& stats_;

  v1::CudnnLibrary cudnn_;
  HelloCheck check_;
  UniqueFd socket_;  // Valid while there is a worker.

  mutable absl::Mutex mutex_;
  std::shared_ptr<Subprocess> process_ ABSL_GUARDED_BY(mutex_);
  bool interrupted_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tunerd
