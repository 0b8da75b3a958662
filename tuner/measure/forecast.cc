#include "tuner/measure/forecast.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/integers.h"
#include "base/status.h"
#include "conv/problem.h"

namespace tunerd {
namespace {

constexpr double kSliceShares[] = {1.0 / 16, 1.0 / 64, 1.0 / 256, 1.0 / 1024};

// A kernel that needs this for a slice would time out on the whole.
constexpr absl::Duration kSliceTimeout = absl::Seconds(1);

// Launch costs and noise are small beside a run of this length.
constexpr double kTrustedUs = 2'000;
// After a slice that took this long, a larger one is not worth its time.
constexpr double kEnoughUs = 200'000;

// How far axis `axis` of y can be cut in one go: about half. The batch is axis
// 0. Other axes keep their alignment, and stay longer than the filter.
int64_t CutOf(const v1::Problem& problem, int axis) {
  const int64_t size = problem.y().dims(axis);
  if (axis == 0) return size / 2;
  if (axis == 1) return 0;
  const int64_t cut = size / 2 / 8 * 8;
  const int64_t reach =
      (problem.w().dims(axis) - 1) * problem.dilation(axis - 2);
  const int64_t x_left =
      problem.x().dims(axis) - cut * problem.stride(axis - 2);
  return x_left > reach ? cut : 0;
}

// Halves the axis that is longest. A kernel that spreads only one axis over the
// GPU is then still seen to speed up. False if no axis can be cut.
bool Halve(v1::Problem& problem) {
  int longest = 0;
  for (int axis = 1; axis < problem.y().dims_size(); ++axis) {
    if (CutOf(problem, axis) > CutOf(problem, longest)) longest = axis;
  }
  const int64_t cut = CutOf(problem, longest);
  const int64_t stride = longest == 0 ? 1 : problem.stride(longest - 2);
  (*problem.mutable_y()->mutable_dims())[longest] -= cut;
  (*problem.mutable_x()->mutable_dims())[longest] -= cut * stride;
  return cut > 0;
}

// Packs `part` as `whole` is. Strides with gaps are kept.
void Repack(const v1::Problem& problem, const v1::Tensor& whole,
            v1::Tensor& part) {
  for (const v1::Layout layout :
       {problem.layout(), v1::LAYOUT_NCHW, v1::LAYOUT_NHWC}) {
    if (layout != v1::LAYOUT_NCHW && layout != v1::LAYOUT_NHWC) continue;
    if (!IsPacked(whole, layout)) continue;
    const std::vector<int64_t> strides = PackedStrides(part.dims(), layout);
    part.mutable_strides()->Assign(strides.begin(), strides.end());
    return;
  }
}

Slice AsSlice(const v1::Problem& part, const v1::Problem& whole) {
  const auto share = [](const v1::Tensor& a, const v1::Tensor& b) {
    return static_cast<double>(Elements(a)) / static_cast<double>(Elements(b));
  };
  const double of_x = share(part.x(), whole.x());
  const double of_y = share(part.y(), whole.y());
  return {part, std::min(of_x, of_y), std::max(of_x, of_y)};
}

absl::StatusOr<double> Probe(StepRunner& steps, const v1::Choice& choice,
                             const Slice& slice) {
  worker::Step step;
  *step.mutable_probe()->mutable_choice() = choice;
  *step.mutable_probe()->mutable_slice() = slice.problem;
  ASSIGN_OR_RETURN(
      const worker::Result result,
      steps.Do(step, std::min(kSliceTimeout, steps.options().candidate_timeout),
               /*may_be_slow=*/true));
  return result.first_run().gpu_us();
}

}  // namespace

std::vector<Slice> SlicesOf(const v1::Problem& problem) {
  std::vector<Slice> slices;
  v1::Problem part = problem;
  for (const double wanted : kSliceShares) {
    while (AsSlice(part, problem).share > wanted && Halve(part)) {
    }
    Repack(problem, problem.x(), *part.mutable_x());
    Repack(problem, problem.y(), *part.mutable_y());
    const absl::StatusOr<v1::Problem> canonical = Canonicalize(part);
    if (!canonical.ok()) break;
    const Slice slice = AsSlice(*canonical, problem);
    // Two slices of much the same size would say nothing about the slope.
    if (slice.share <= (slices.empty() ? 1 : slices.front().share) / 2) {
      slices.insert(slices.begin(), slice);
    }
  }
  return slices;
}

bool NeedsForecast(const v1::Problem& problem, const v1::Notes& notes) {
  // Each slice would be compiled anew.
  if (notes.runtime_compiled()) return false;
  // A kernel that suits a layer badly spends as long on one channel as on a
  // whole tile of them. So the work is counted in such tiles.
  constexpr int64_t kTileChannels = 64;
  constexpr double kManyTiles = 1e6;
  constexpr double kManyTilesForTensorCores = 5e6;
  const int64_t inputs = problem.w().dims(1);
  const int64_t outputs = problem.w().dims(0) / problem.groups();
  const double tiles = Flops(problem) / 2 /
                       static_cast<double>(inputs * outputs) *
                       static_cast<double>(CeilDiv(inputs, kTileChannels) *
                                           CeilDiv(outputs, kTileChannels));
  return tiles >= (notes.tensor_core() ? kManyTilesForTensorCores : kManyTiles);
}

// A kernel's time is flat until its work fills the GPU, and then grows in
// proportion. So the line through two slices' times stays below the truth, and
// one time divided by its share stays above it. Slices grow until the two are
// close.
absl::StatusOr<Forecast> MakeForecast(StepRunner& steps,
                                      const v1::Choice& choice, double fast_us,
                                      double hopeless_us) {
  struct Point {
    double share, us;
  };
  std::optional<Point> last;
  Forecast forecast;
  double most_us = INFINITY;
  const std::vector<Slice> slices = SlicesOf(steps.problem());
  for (const Slice& slice : slices) {
    // The largest slice says the most. The others only show that it is safe.
    const bool largest = &slice == &slices.back();
    if (most_us < kSlowKernelUs && !largest) continue;
    const absl::StatusOr<double> us = Probe(steps, choice, slice);
    if (absl::IsAborted(us.status()) || absl::IsDeadlineExceeded(us.status())) {
      return us.status();
    }
    if (!us.ok()) continue;

    forecast = {.time_us = *us, .floor_us = last ? forecast.floor_us : *us};
    most_us = *us / slice.least_share;
    if (most_us < fast_us) break;
    const double in_proportion_us = *us / slice.share;
    if (last) {
      const double slope = (*us - last->us) / (slice.share - last->share);
      const double rest_us = std::max(slope, 0.0) * (1 - slice.share);
      if ((largest ? *us + rest_us : *us) >= kTrustedUs) {
        forecast.time_us += rest_us;
      }
    } else if (*us > kEnoughUs) {
      forecast.time_us = in_proportion_us;
    }
    if (forecast.time_us > std::min(hopeless_us, in_proportion_us / 2)) break;
    last = {slice.share, *us};
  }
  return forecast;
}

}  // namespace tunerd
