#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "tuner/verify/verifier.h"
#include "tuner/worker/handles.h"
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
  const TensorAddresses& tensors() const { return placements_.front(); }

  // Places for the tensors, of which tensors() is the first. The addresses of
  // small tensors change a kernel's time by up to a fifth, and a job's
  // addresses will differ from ours. There is only one place if the tensors are
  // large or memory is short. Only the first place keeps its contents while
  // another is used.
  const std::vector<TensorAddresses>& placements() const { return placements_; }

  // Writing this pushes the tensors out of the L2 cache. If they are too large
  // for the cache, a kernel would otherwise find there whatever part the
  // previous kernel left, which changes its time by up to a third. Empty if
  // they fit the cache, or if memory is short.
  const Workspace& ballast() const { return ballast_; }

  // The workspace that goes with a placement. ResourceExhausted beyond
  // memory().workspace_bytes(). Asking for more than ever before waits for the
  // GPU and moves the workspace.
  absl::StatusOr<Workspace> Reserve(uint64_t bytes, size_t placement = 0);

 private:
  worker::Memory memory_;
  DeviceMemory<> tensor_block_;
  std::vector<TensorAddresses> placements_;
  Workspace ballast_{};
  DeviceMemory<> workspace_block_;
  uint64_t capacity_ = 0;
  uint64_t workspace_play_ = 0;  // Room for it to move in.
};

}  // namespace tunerd
