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

// What a process computes on.
struct Platform {
  std::string uuid;
  v1::DeviceModel model;
  v1::CudnnLibrary cudnn;
};

// Blocks until the caller's GPU has done its work. It runs on another thread,
// and may outlive the call that it was given to.
using Drain = std::function<absl::Status()>;

// A client's way to the daemon of one GPU: finds it, bounds every call, and
// leaves it alone for a while after a fault. Thread-safe; not for a forked
// child.
//
// Errors are Unavailable where there is no daemon, DeadlineExceeded where it
// has stopped answering, and FailedPrecondition where it serves another GPU
// model or cuDNN. A response has one decision for each problem.
class DaemonLink {
 public:
  // For a call that does not wait for a sweep.
  static constexpr absl::Duration kTimeout = absl::Seconds(1);
  // After a fault that would cost time to meet again, and after any other.
  static constexpr absl::Duration kLongQuiet = absl::Seconds(60);
  static constexpr absl::Duration kShortQuiet = absl::Seconds(2);

  // The references must outlive it. `clock` times the quiet periods, and
  // `ledger` is charged for a daemon that hangs while starting.
  DaemonLink(const ClientSettings& settings, const Clock& clock,
             WaitLedger& ledger, Platform platform);

  absl::StatusOr<v1::DecideResponse> Ask(const v1::DecideRequest& request);

  // Drains the GPU and then waits for sweeps, for `most` in all. Aborted if the
  // GPU does not come to rest.
  absl::StatusOr<v1::DecideResponse> Await(v1::DecideRequest request,
                                           absl::Duration most, Drain drain);

  // Empty while no daemon is known.
  std::string socket();

 private:
  absl::StatusOr<Connection*> Connect();
  absl::StatusOr<Connection*> Find() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::string> StartOwn() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckRemote(Connection& connection)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<v1::DecideResponse> Conclude(
      int problems, absl::StatusOr<v1::DecideResponse> response);
  void BeQuiet(const absl::Status& fault) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ClientSettings& settings_;
  const Clock& clock_;
  WaitLedger& ledger_;
  const Platform platform_;

  absl::Mutex mutex_;
  Connection* connection_ ABSL_GUARDED_BY(mutex_) = nullptr;
  bool may_start_ ABSL_GUARDED_BY(mutex_) = settings_.autostart;
  bool warned_of_remote_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status fault_ ABSL_GUARDED_BY(mutex_);
  absl::Time quiet_until_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace tunerd
