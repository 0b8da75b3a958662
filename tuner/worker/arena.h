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

  // Places for the tensors, of which tensors() is the first. Where small ones
  // happen to lie moves a kernel's time by up to a fifth, and a job's will lie
  // elsewhere. Large ones, or any if memory is short, have one place. Only the
  // first keeps its contents while another is used.
  const std::vector<TensorAddresses>& placements() const { return placements_; }

  // Writing this pushes the tensors out of the L2 cache. Of tensors that do not
  // fit there, a kernel would otherwise find whatever the one before it has
  // left, which moves its time by up to a third. Empty if they fit, or if
  // memory is short.
  const Workspace& ballast() const { return ballast_; }

  // The workspace that goes with a placement. ResourceExhausted beyond
  // memory().workspace_bytes(). A call for more than any before it waits for
  // the GPU and moves the workspace.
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
