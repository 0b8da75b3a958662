// cuDNN, loaded at run time: one build of tunerd works with every cuDNN 9.
#pragma once

#include <cudnn.h>

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tunerd/v1/problem.pb.h"

#define TUNERD_CUDNN_FUNCTIONS(X)              \
  X(GetVersion)                                \
  X(GetCudartVersion)                          \
  X(GetErrorString)                            \
  X(Create)                                    \
  X(Destroy)                                   \
  X(SetStream)                                 \
  X(GetStream)                                 \
  X(BackendCreateDescriptor)                   \
  X(BackendDestroyDescriptor)                  \
  X(BackendSetAttribute)                       \
  X(BackendGetAttribute)                       \
  X(BackendFinalize)                           \
  X(BackendExecute)                            \
  X(CreateTensorDescriptor)                    \
  X(DestroyTensorDescriptor)                   \
  X(SetTensorNdDescriptor)                     \
  X(GetTensorNdDescriptor)                     \
  X(CreateFilterDescriptor)                    \
  X(DestroyFilterDescriptor)                   \
  X(SetFilterNdDescriptor)                     \
  X(GetFilterNdDescriptor)                     \
  X(CreateConvolutionDescriptor)               \
  X(DestroyConvolutionDescriptor)              \
  X(SetConvolutionNdDescriptor)                \
  X(GetConvolutionNdDescriptor)                \
  X(SetConvolutionGroupCount)                  \
  X(GetConvolutionGroupCount)                  \
  X(SetConvolutionMathType)                    \
  X(GetConvolutionMathType)                    \
  X(GetConvolutionForwardAlgorithm_v7)         \
  X(GetConvolutionBackwardDataAlgorithm_v7)    \
  X(GetConvolutionBackwardFilterAlgorithm_v7)  \
  X(FindConvolutionForwardAlgorithmEx)         \
  X(FindConvolutionBackwardDataAlgorithmEx)    \
  X(FindConvolutionBackwardFilterAlgorithmEx)  \
  X(GetConvolutionForwardWorkspaceSize)        \
  X(GetConvolutionBackwardDataWorkspaceSize)   \
  X(GetConvolutionBackwardFilterWorkspaceSize) \
  X(ConvolutionForward)                        \
  X(ConvolutionBackwardData)                   \
  X(ConvolutionBackwardFilter)

namespace tunerd {

// cuDNN's functions, without their prefix: cudnn.Create(&handle). They are the
// library's own, even where a preloaded library replaces the names. An
// instance lives as long as the process.
class Cudnn {
 public:
  // The cuDNN in `dir`. With an empty `dir`: the one that the process has
  // loaded, else the one that the dynamic loader finds. FailedPrecondition if
  // there is none. A process must not load two.
  static absl::StatusOr<const Cudnn*> Load(const std::string& dir = "");

  const v1::CudnnVersion& version() const { return version_; }

  // Unimplemented if cuDNN refuses the arguments, ResourceExhausted if it is
  // short of memory, and otherwise Internal.
  absl::Status Check(cudnnStatus_t status, absl::string_view what) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name.
#define TUNERD_DECLARE(name) decltype(&cudnn##name) name = nullptr;
  TUNERD_CUDNN_FUNCTIONS(TUNERD_DECLARE)
#undef TUNERD_DECLARE

 private:
  v1::CudnnVersion version_;
};

// The addresses of a problem's tensors, or of their gradients, on the GPU.
struct Buffers {
  void* x = nullptr;
  void* w = nullptr;
  void* y = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

cudnnDataType_t ToCudnn(v1::DataType dtype);
cudnnConvolutionMode_t ToCudnn(v1::Mode mode);

// Unspecified for a type that tunerd does not tune.
v1::DataType FromCudnn(cudnnDataType_t dtype);
v1::Mode FromCudnn(cudnnConvolutionMode_t mode);

}  // namespace tunerd
