#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/gpu/gpu_inventory.h"
#include "server/gpu/worker_process.h"
#include "server/storage/storage.h"
#include "server/sweeps/drain_controller.h"
#include "tunerd/v1/admin.pb.h"

namespace tunerd {

// Handles the calls of admin.proto. They may wait for the disk. Thread-safe.
class AdminHandler {
 public:
  // The arguments must outlive the handler.
  AdminHandler(Storage& storage, const GpuInventory& inventory,
               DrainController& drain, const WorkerProcess& worker)
      : storage_(storage),
        inventory_(inventory),
        drain_(drain),
        worker_(worker) {}

  absl::StatusOr<v1::ClearResponse> Clear(const v1::ClearRequest& request);
  absl::Status Drain(const v1::DrainRequest& request);
  absl::StatusOr<v1::SetPinResponse> SetPin(const v1::SetPinRequest& request);
  absl::Status SetDenial(const v1::SetDenialRequest& request);
  // `read` fetches the next line, and returns false after the last.
  absl::StatusOr<v1::ImportResponse> Import(
      absl::FunctionRef<bool(v1::ExportLine&)> read);

 private:
  Storage& storage_;
  const GpuInventory& inventory_;
  DrainController& drain_;
  const WorkerProcess& worker_;
};

}  // namespace tunerd
