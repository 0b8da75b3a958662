// A problem as the descriptors of cuDNN's legacy API.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "dnn/library.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// One pass over descriptors that someone else owns. x, w and y are those of the
// forward pass, as in a Problem.
struct LegacyCall {
  v1::Pass pass = v1::PASS_UNSPECIFIED;
  cudnnTensorDescriptor_t x = nullptr;
  cudnnFilterDescriptor_t w = nullptr;
  cudnnConvolutionDescriptor_t convolution = nullptr;
  cudnnTensorDescriptor_t y = nullptr;
};

// Owns the descriptors of one problem.
class LegacyDescriptors {
 public:
  // `problem` is canonical; `compute_type` takes the place of its own.
  // Unimplemented, with the cause, for what the legacy API cannot express.
  static absl::StatusOr<LegacyDescriptors> Create(const Cudnn& cudnn,
                                                  const v1::Problem& problem,
                                                  v1::DataType compute_type,
                                                  v1::MathType math_type);

  LegacyCall call() const {
    return {pass_, x_.get(), w_.get(), convolution_.get(), y_.get()};
  }

 private:
  v1::Pass pass_ = v1::PASS_UNSPECIFIED;
  std::shared_ptr<cudnnTensorStruct> x_, y_;
  std::shared_ptr<cudnnFilterStruct> w_;
  std::shared_ptr<cudnnConvolutionStruct> convolution_;
};

// The canonical legacy problem that the descriptors describe. They do not tell
// alignment, which is taken to be full. InvalidArgument for what is no
// convolution that tunerd tunes, such as one of integers.
absl::StatusOr<v1::Problem> ReadProblem(const Cudnn& cudnn,
                                        const LegacyCall& call);

// Gives `to` the geometry of `from`, which may be the same descriptor, with
// these types.
cudnnStatus_t CopyConvolution(const Cudnn& cudnn,
                              cudnnConvolutionDescriptor_t from,
                              cudnnDataType_t compute_type,
                              cudnnMathType_t math_type,
                              cudnnConvolutionDescriptor_t to);

cudnnMathType_t ToCudnn(v1::MathType math_type);
v1::MathType FromCudnn(cudnnMathType_t math_type);

// The math type under which cuDNN offers all its kernels that keep the data's
// precision, TF32 allowed.
v1::MathType WidestMathType(v1::DataType dtype);

}  // namespace tunerd
