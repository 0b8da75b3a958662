// Validation of problems, their canonical form and their sizes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tunerd/v1/problem.pb.h"

namespace tunerd {

// Above this, alignment makes no difference to any kernel.
inline constexpr int kMaxAlignment = 16;

// Checks `problem` and returns the one form that all its spellings share (see
// problem.proto). InvalidArgument's message begins with the field's name.
// Everything below the RPC handlers takes canonical problems only.
absl::StatusOr<v1::Problem> Canonicalize(const v1::Problem& problem);

// The strides of a packed tensor. `layout` is NCHW or NHWC.
std::vector<int64_t> PackedStrides(absl::Span<const int64_t> dims,
                                   v1::Layout layout);

// Whether `tensor` is packed in `layout`, whatever its axes of size 1 say.
bool IsPacked(const v1::Tensor& tensor, v1::Layout layout);

// The rest take canonical problems, whose sizes cannot overflow.

inline int SpatialDims(const v1::Problem& problem) {
  return problem.x().dims_size() - 2;
}

// The same convolution in NHWC if it is in NCHW, and the reverse. Empty if it
// has strides of its own, or is the same in both.
std::optional<v1::Problem> InOtherLayout(const v1::Problem& problem);

int ElementBytes(v1::DataType dtype);

int64_t Elements(const v1::Tensor& tensor);

// Elements from the first to the last, gaps included.
int64_t Span(const v1::Tensor& tensor);

// The tensor that the problem's pass writes.
const v1::Tensor& Output(const v1::Problem& problem);

// The memory that x, w and y take together.
int64_t TensorBytes(const v1::Problem& problem);

// Multiplications and additions of the direct method, the same in each pass.
double Flops(const v1::Problem& problem);

}  // namespace tunerd
