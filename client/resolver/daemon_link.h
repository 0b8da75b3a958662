#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/clock.h"
#include "client/job/settings.h"
#include "client/job/wait_ledger.h"
#include "client/rpc/connection.h"

namespace tunerd {

// The GPU and the cuDNN that a caller uses.
struct CallerIdentity {
  std::string uuid;
  v1::DeviceModel model;
  v1::CudnnLibrary cudnn;
};

// Blocks until the caller's GPU has done its work. It runs on another thread,
// and may outlive the call that it was given to.
using SynchronizeFn = std::function<absl::Status()>;

// A client's link to the daemon of one GPU. It finds the daemon, gives every
// call a deadline, and backs off after a fault. Thread-safe. A forked child
// must not use it.
//
// Errors are Unavailable where there is no daemon, DeadlineExceeded where it
// has stopped answering, and FailedPrecondition where it serves another GPU
// model or cuDNN. A response has one decision for each problem.
class DaemonLink {
 public:
  // The deadline of a call that does not wait for a sweep.
  static constexpr absl::Duration kTimeout = absl::Seconds(1);
  // How long no call is made after a fault. The long backoff applies where
  // trying again is slow: after a timeout, or if it would start a daemon.
  static constexpr absl::Duration kLongBackoff = absl::Seconds(60);
  static constexpr absl::Duration kShortBackoff = absl::Seconds(2);

  // The references must outlive it. `clock` times the backoffs, and
  // `ledger` is charged for a daemon that hangs while starting.
  DaemonLink(const ClientSettings& settings, const Clock& clock,
             WaitLedger& ledger, CallerIdentity caller);

  absl::StatusOr<v1::DecideResponse> Ask(const v1::DecideRequest& request);

  // Synchronizes the GPU and then waits for sweeps, for at most `most` in all.
  // Aborted if the GPU does not become idle in that time.
  absl::StatusOr<v1::DecideResponse> Await(v1::DecideRequest request,
                                           absl::Duration most,
                                           SynchronizeFn synchronize);

  // Empty while no daemon is known.
  std::string socket();

 private:
  absl::StatusOr<Connection*> Connect();
  absl::StatusOr<Connection*> Find() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::string> StartOwn() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckRemote(Connection& connection)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Passes on a response that fits the request, and backs off after a fault.
  absl::StatusOr<v1::DecideResponse> Validate(
      int problems, absl::StatusOr<v1::DecideResponse> response);
  void BackOff(const absl::Status& fault) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ClientSettings& settings_;
  const Clock& clock_;
  WaitLedger& ledger_;
  const CallerIdentity caller_;

  absl::Mutex mutex_;
  Connection* connection_ ABSL_GUARDED_BY(mutex_) = nullptr;
  bool may_start_ ABSL_GUARDED_BY(mutex_) = settings_.autostart;
  bool warned_of_remote_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status fault_ ABSL_GUARDED_BY(mutex_);
  absl::Time retry_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace tunerd
