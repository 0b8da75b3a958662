#include "tuner/verify/tolerance.h"

#include <algorithm>
#include <cmath>

namespace tunerd {
namespace {

// No tolerance exceeds this. With more, rounding could not be told from a wrong
// result.
constexpr double kMaxTolerance = 0.25;

// Half the distance between neighbouring values, relative to them.
double Roundoff(v1::DataType dtype) {
  switch (dtype) {
    case v1::DATA_TYPE_F16:
      return 0x1p-11;
    case v1::DATA_TYPE_BF16:
      return 0x1p-8;
    case v1::DATA_TYPE_F32:
      return 0x1p-24;
    default:
      return 0x1p-53;
  }
}

}  // namespace

double Tolerance(v1::DataType dtype, v1::DataType compute_type,
                 const v1::Notes& notes, int64_t terms) {
  // The largest error among a few hundred samples stays well within this many
  // standard deviations.
  constexpr double kDeviations = 8;
  const auto count = static_cast<double>(terms);

  // Rounding the result, and the inputs if they become TF32.
  double rounding = Roundoff(dtype);
  if (notes.tf32()) rounding += 2 * Roundoff(v1::DATA_TYPE_F16);
  // Transforms work on larger values that then cancel.
  if (notes.fft() || notes.winograd()) {
    rounding = 16 * rounding +
               128 * Roundoff(std::max(compute_type, v1::DATA_TYPE_F32));
  }

  // Each addition rounds, and those errors add up as a random walk.
  double summing = Roundoff(compute_type) * std::sqrt(count);
  // Tensor cores round towards zero, once in 8 terms, and that piles up.
  if (notes.tensor_core() && compute_type == v1::DATA_TYPE_F32) {
    summing += Roundoff(compute_type) * count / 8;
  }
  // Partial sums that meet in the output's own type.
  if (notes.reduced_precision_reduction() || notes.nondeterministic()) {
    summing += Roundoff(dtype) * std::sqrt(std::min(count, 16.0));
  }
  return std::min(kDeviations * (rounding + summing), kMaxTolerance);
}

}  // namespace tunerd
