#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>

#include "server/gpu/gpu_inventory.h"
#include "server/sweeps/needs_sweep.h"
#include "server/sweeps/pending_call.h"
#include "server/sweeps/remeasure_throttle.h"

namespace tunerd {

// Handles Decide and Tune. It answers from the cache where it can, and queues
// the sweeps that server/sweeps/needs_sweep.h calls for. It never waits for a
// sweep, a write or the shared tier. Thread-safe.
class TunerHandler {
 public:
  // The arguments must outlive the handler.
  TunerHandler(const PendingCall::Parts& parts, const GpuInventory& inventory)
      : parts_(parts), inventory_(inventory) {}

  // Each gives `response` one decision for each problem. Those that need a
  // sweep are left empty for the returned PendingCall to answer. It is null if
  // there are none. The sweeps count against `user`'s share of the queue.
  absl::StatusOr<std::shared_ptr<PendingCall>> Decide(
      uid_t user, const v1::DecideRequest& request,
      v1::DecideResponse& response);
  absl::StatusOr<std::shared_ptr<PendingCall>> Tune(
      uid_t user, const v1::TuneRequest& request, v1::DecideResponse& response);

 private:
  struct Call;
  using Problems = google::protobuf::RepeatedPtrField<v1::Problem>;

  std::shared_ptr<PendingCall> AnswerAll(Call& call, const Problems& problems,
                                         v1::DecideResponse& response);
  // Empty if the problem has been added to the call's items.
  std::optional<v1::Decision> AnswerOrQueue(Call& call, int index);
  v1::Decision AnswerWithoutWaiting(Call& call);
  // `answer` with its plans, counted as a hit.
  v1::Decision Serve(const Call& call, v1::Decision answer);
  v1::Decision AnswerMiss(Call& call);
  const absl::StatusOr<std::string>& CudnnDir(Call& call);

  const PendingCall::Parts parts_;
  const GpuInventory& inventory_;
  RemeasureThrottle remeasure_throttle_;
};

}  // namespace tunerd
