#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "tuner/worker/handles.h"
#include "tuner/worker/verifier.h"
#include "tunerd/worker/worker.pb.h"

namespace tunerd {

// The GPU's free memory and capacity.
absl::StatusOr<worker::Memory> ReadMemory();

// The GPU memory of one open problem, within the limit that the daemon set.
class Arena {
 public:
  // ResourceExhausted, with the figures, if the tensors do not fit.
  static absl::StatusOr<Arena> Create(const worker::Open& open);

  const worker::Memory& memory() const { return memory_; }
  const TensorAddresses& tensors() const { return tensors_; }

  // ResourceExhausted beyond memory().workspace_bytes(). A call for more than
  // any before it waits for the GPU and moves the workspace.
  absl::StatusOr<Workspace> Reserve(uint64_t bytes);

 private:
  worker::Memory memory_;
  DeviceMemory<> tensor_block_;
  TensorAddresses tensors_;
  DeviceMemory<> workspace_block_;
  uint64_t capacity_ = 0;
};

}  // namespace tunerd
