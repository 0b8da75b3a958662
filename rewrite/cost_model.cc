// The constants were fitted to rewrites that were timed on an H200 with cuDNN
// 9.19. Other GPUs are taken to differ by their number of multiprocessors. On
// an older one the estimates are too low, so more recipes are tried.
#include "rewrite/cost_model.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/integers.h"
#include "conv/problem.h"
#include "conv/recipe.h"
#include "rewrite/copy_launch.h"

namespace tunerd::rewrite {
namespace {

constexpr double kFittedMultiprocessors = 132;

constexpr double kCopyLaunchUs = 2.5;
constexpr double kCopyBytesPerUs = 3.8e6;

constexpr double kInnerLaunchUs = 12;
// Above the memory's bandwidth, since the L2 cache holds some of the tensors.
constexpr double kInnerBytesPerUs = 5.4e6;
// Multiplications, each counted by the bytes of its type.
constexpr double kProductBytesPerUs = 8.9e8;

// How many times as long a copy takes as a plain one of as many bytes.
double CopySlowdown(const v1::Problem& problem, const Lowering& lowering,
                    Role role) {
  if (role == kW) return 2;
  if (role != OutputRole(problem.pass())) return 1;
  const TensorMap& map = role == kX ? lowering.x : lowering.y;
  // Such an output is a sum of several inner elements.
  if (!map.IsOneToOne()) return map.inner_channels_last ? 6 : 1.5;
  const bool misaligned_rows =
      !map.channel_fastest && map.axes.back().start != 0;
  return misaligned_rows ? 1.5 : 1;
}

// The products of one inner group at one position and tap, with the padding
// that fills the tensor cores' tiles.
double PaddedProducts(v1::Pass pass, int64_t outputs, int64_t inputs,
                      int element_bytes, bool matrix_product) {
  // Each tile of outputs has a cost of its own, as of 31 more channels.
  const auto padded_outputs =
      static_cast<double>(CeilTo(outputs, 64) + 31 * CeilDiv(outputs, 256));
  const auto padded_inputs = [inputs](int64_t multiple) {
    return static_cast<double>(CeilTo(inputs, multiple));
  };
  if (pass == v1::PASS_WGRAD) {
    return padded_outputs *
           std::min(1.69 * padded_inputs(64), 1.19 * padded_inputs(128));
  }
  return padded_outputs *
         padded_inputs(matrix_product ? 16 : 128 / element_bytes);
}

double ArithmeticUs(const v1::Problem& problem, const v1::Recipe& recipe,
                    const Lowering& lowering) {
  const auto& [x, y, w, axes, is_view] = lowering;
  const v1::Pass pass = InnerPass(problem.pass(), recipe);
  const bool strided = std::ranges::any_of(
      axes, [](const InnerAxis& axis) { return axis.stride > 1; });
  const bool x_is_output = problem.pass() == v1::PASS_DGRAD || recipe.swap();
  const int bytes = ElementBytes(problem.dtype());
  const double products = PaddedProducts(
      pass, (x_is_output ? x : y).width, (x_is_output ? y : x).width, bytes,
      w.Taps() == 1 && x.groups == 1 && !strided);
  const double steps =
      static_cast<double>(y.batch * (recipe.swap() ? x : y).Rows()) *
      static_cast<double>(y.groups * w.Taps());
  const double stride_penalty = pass != v1::PASS_DGRAD || !strided ? 1
                                : x.groups == 1                    ? 1.38
                                                                   : 3.8;
  return stride_penalty * steps * products * bytes / kProductBytesPerUs;
}

// How many more times cuDNN goes through the tensors, to bring them into a form
// that its kernels take.
double ConversionPasses(const v1::Problem& problem, const Lowering& lowering) {
  const auto& [x, y, w, axes, is_view] = lowering;
  const auto power_of_two = [](const TensorMap& map) {
    return std::has_single_bit(static_cast<uint64_t>(map.width));
  };
  double passes = 0;
  if (x.groups > 1 && !(power_of_two(x) && power_of_two(y))) passes += 9.2;
  if (!x.inner_channels_last) {
    if (w.Taps() > 1) passes += 5.7;
    if (y.Rows() * ElementBytes(problem.dtype()) % kMaxAlignment != 0) {
      passes += 2.7;
    }
  }
  return passes;
}

}  // namespace

double EstimateTime(const v1::DeviceModel& device, const v1::Problem& problem,
                    const v1::Recipe& recipe, const Lowering& lowering) {
  double fixed_us = kInnerLaunchUs;
  double copies_us = 0;
  double memory_us = 0;
  for (const Role role : kRoles) {
    memory_us += static_cast<double>(lowering.InnerElements(role)) *
                 ElementBytes(problem.dtype()) / kInnerBytesPerUs;
    if (lowering.is_view[role]) continue;
    fixed_us += kCopyLaunchUs;
    copies_us += CopySlowdown(problem, lowering, role) *
                 static_cast<double>(CopyTraffic(problem, lowering, role)) /
                 kCopyBytesPerUs;
  }
  // Arithmetic and memory traffic overlap, but only in part.
  constexpr double kOverlap = 1.5;
  const double kernel_us =
      std::pow(std::pow(ArithmeticUs(problem, recipe, lowering), kOverlap) +
                   std::pow(memory_us, kOverlap),
               1 / kOverlap);
  const double conversions_us = ConversionPasses(problem, lowering) * memory_us;
  return fixed_us + (copies_us + kernel_us + conversions_us) *
                        kFittedMultiprocessors / std::max(device.sm_count(), 1);
}

}  // namespace tunerd::rewrite
