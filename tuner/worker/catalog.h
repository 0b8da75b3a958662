#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "dnn/library.h"
#include "tunerd/worker/worker.pb.h"

namespace tunerd {

// A choice, made ready to run.
struct Kernel {
  uint64_t workspace_bytes = 0;
  v1::Notes notes;
  std::function<absl::Status(const Buffers&)> enqueue;
  // Empty unless it is an engine.
  std::function<absl::StatusOr<std::string>()> serialize;
};

// The kernels that one of cuDNN's APIs has for one problem.
class Catalog {
 public:
  // Gives the tensors, and a workspace of the largest of these sizes that fits.
  using Provide = std::function<absl::StatusOr<Buffers>(
      const std::vector<uint64_t>& sizes)>;

  // `handle` must outlive the catalog and its kernels.
  static std::unique_ptr<Catalog> Create(const Cudnn& cudnn,
                                         cudnnHandle_t handle,
                                         const v1::Problem& problem);

  virtual ~Catalog() = default;

  // Only FindEx calls `provide`.
  virtual absl::StatusOr<std::vector<worker::Offer>> List(
      const worker::List& list, const Provide& provide) = 0;

  virtual absl::StatusOr<Kernel> Build(const v1::Choice& choice) = 0;
};

}  // namespace tunerd
