// Finds cuDNN. Each folder returned is absolute, has no symbolic links, and
// holds libcudnn.so.9. Errors are NotFound, and say how to fix the problem.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tunerd/v1/problem.pb.h"

namespace tunerd {

// Accepts the folder itself or the prefix above its lib/ or lib64/.
absl::StatusOr<std::string> ResolveCudnnDir(const std::string& path);

// The one that the dynamic loader would find. Loads nothing.
absl::StatusOr<std::string> FindSystemCudnn();

// The one that PyTorch would load in the active Python environment, else the
// system's. Loads nothing and does not import torch.
absl::StatusOr<std::string> FindUserCudnn();

// Loads the library to ask it, which needs no GPU. A process can hold only one
// cuDNN, so this is for tools that need one, and never for the daemon.
absl::StatusOr<v1::CudnnVersion> ReadCudnnVersion(const std::string& dir);

}  // namespace tunerd
