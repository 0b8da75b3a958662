#pragma once

#include <memory>
#include <optional>

#include "server/gpu/gpu_inventory.h"
#include "server/storage/remote_sync.h"
#include "server/sweeps/remeasure_throttle.h"
#include "server/sweeps/wait.h"

namespace tunerd {

// Takes Decide and Tune calls: answers at once what the cache can, and hands
// the rest to the queue. It never waits for a sweep, a write or the shared
// tier. Thread-safe.
class TunerHandler {
 public:
  // All of which must outlive it.
  TunerHandler(const Wait::Parts& parts, const GpuInventory& inventory,
               RemoteSync& remote_sync)
      : parts_(parts), inventory_(inventory), remote_sync_(remote_sync) {}

  // Each gives `response` one decision for each problem. Those that need a
  // sweep are left empty, and belong to the Wait, which is null if none does.
  absl::StatusOr<std::shared_ptr<Wait>> Decide(const v1::DecideRequest& request,
                                               v1::DecideResponse& response);
  absl::StatusOr<std::shared_ptr<Wait>> Tune(const v1::TuneRequest& request,
                                             v1::DecideResponse& response);

 private:
  struct Call;
  using Problems = google::protobuf::RepeatedPtrField<v1::Problem>;

  std::shared_ptr<Wait> AnswerAll(Call& call, const Problems& problems,
                                  v1::DecideResponse& response);
  // Empty if the problem has been added to the call's items.
  std::optional<v1::Decision> Answer(Call& call, int index);
  v1::Decision AnswerMiss(Call& call);
  const absl::StatusOr<std::string>& CudnnDir(Call& call);

  const Wait::Parts parts_;
  const GpuInventory& inventory_;
  RemoteSync& remote_sync_;
  RemeasureThrottle remeasure_throttle_;
};

}  // namespace tunerd
