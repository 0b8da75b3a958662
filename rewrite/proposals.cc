#include "rewrite/proposals.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "base/integers.h"
#include "conv/key.h"
#include "conv/problem.h"
#include "conv/recipe.h"

namespace tunerd::rewrite {
namespace {

using Axis = v1::Recipe::Axis;

// The tensor cores' largest tiles are this wide, so more channels on the
// narrower side gain nothing.
constexpr int64_t kEnoughChannels = 256;
// Folding one axis further is cheaper than folding another, until it is long.
constexpr int64_t kEnoughForLeadingAxes = 32;
constexpr int kMostLeadingFold = 4;
constexpr int kMostFold = 32;
// Taps multiply a tensor's size, which pays only where it has few channels.
constexpr int64_t kMostChannelsForTaps = 64;
// Windows may widen a group to this many channels.
constexpr int64_t kMostWindowChannels = 1024;

// How the folds of one recipe are lined up with the outer tensors.
enum class Shift {
  kNone,  // Both can stay views, at the price of zero taps.
  kOfX,   // The fewest taps, and y stays aligned.
  kOfY,   // The fewest taps, and x stays aligned.
};

void SetShift(const v1::Problem& problem, int index, Shift shift, Axis& axis) {
  const int64_t stride = problem.stride(index);
  const int64_t pad = problem.pad_before(index);
  const int64_t block = axis.fold() * stride;
  const int64_t reach =
      (problem.w().dims(index + 2) - 1) * problem.dilation(index) +
      (axis.fold() - 1) * stride;
  if (shift == Shift::kNone) {
    axis.set_zero_taps(true);
  } else if (shift == Shift::kOfX) {
    // The shifts from `pad` to here give the same taps. The roundest lets the
    // copy move the most elements at once.
    int64_t best =
        std::min<int64_t>(pad + block - 1 - reach % block, INT32_MAX);
    while (best > 0 && (best & (best - 1)) >= pad) best &= best - 1;
    axis.set_x_shift(static_cast<int>(best));
  } else {
    const auto taps = [&](int y_shift) {
      const int64_t lead = pad + y_shift * stride;
      return CeilDiv(lead, block) + FloorDiv(reach - lead, block);
    };
    for (int y_shift = 1; y_shift < axis.fold(); ++y_shift) {
      if (taps(y_shift) < taps(axis.y_shift())) axis.set_y_shift(y_shift);
    }
  }
}

// Where the cost model is wrong, it is wrong about similar recipes alike. So a
// recipe is handicapped for each better one that is made of the same parts, and
// more for one that differs only in its shifts, its padding or the swap.
void OrderForVariety(std::vector<Proposal>& proposals) {
  constexpr double kSamePartsHandicap = 1.1;
  constexpr double kTwinHandicap = 1.15;
  std::ranges::stable_sort(proposals, {}, &Proposal::expected_us);
  std::map<std::tuple<bool, bool, bool, v1::Layout>, int> with_parts;
  std::map<std::string, int> twins;
  for (Proposal& proposal : proposals) {
    v1::Recipe recipe = proposal.recipe;
    recipe.clear_swap();
    const auto has = [&recipe](Axis::Kind kind) {
      return std::ranges::count(recipe.axes(), kind, &Axis::kind) > 0;
    };
    const int same_parts =
        with_parts[{has(Axis::KIND_FOLD),
                    has(Axis::KIND_TAPS_TO_X) || has(Axis::KIND_TAPS_TO_Y),
                    recipe.merge() > 1, recipe.layout()}]++;
    proposal.score = proposal.expected_us *
                     std::pow(kSamePartsHandicap, same_parts) *
                     std::pow(kTwinHandicap, twins[FormatRecipe(recipe)]++);
  }
  std::ranges::stable_sort(proposals, {}, &Proposal::score);
}

class Proposer {
 public:
  Proposer(const v1::DeviceModel& device, const v1::Problem& problem)
      : device_(device), problem_(problem) {}

  std::vector<Proposal> Run() && {
    const int64_t groups = problem_.groups();
    const int64_t inputs = problem_.w().dims(1);
    const int64_t outputs = problem_.w().dims(0) / groups;
    const int64_t most_merged = kEnoughChannels / std::min(inputs, outputs);
    for (int merge = 1; merge <= std::clamp<int64_t>(most_merged, 1, groups);
         ++merge) {
      if (groups % merge != 0) continue;
      v1::Recipe recipe;
      recipe.set_merge(merge);
      ChooseAxes(recipe, inputs * merge, outputs * merge);
    }
    OrderForVariety(proposals_);
    return std::move(proposals_);
  }

 private:
  // Goes through the ways to restate the axes that `recipe` still lacks.
  // `inputs` and `outputs` are the channels of an inner group so far.
  void ChooseAxes(v1::Recipe& recipe, int64_t inputs, int64_t outputs) {
    const int index = recipe.axes_size();
    if (index == SpatialDims(problem_)) {
      ChooseShifts(recipe);
      return;
    }
    const auto go_on = [&](Axis::Kind kind, int fold, int64_t x_window,
                           int64_t y_window) {
      if ((x_window > 1 && x_window > kMostWindowChannels / inputs) ||
          (y_window > 1 && y_window > kMostWindowChannels / outputs)) {
        return;
      }
      Axis& axis = *recipe.add_axes();
      axis.set_kind(kind);
      axis.set_fold(fold);
      ChooseAxes(recipe, inputs * x_window, outputs * y_window);
      recipe.mutable_axes()->RemoveLast();
    };
    const int64_t stride = problem_.stride(index);
    const int64_t taps = problem_.w().dims(index + 2);
    const bool last = index + 1 == SpatialDims(problem_);
    go_on(Axis::KIND_UNSPECIFIED, 0, 1, 1);
    if (stride > 1) go_on(Axis::KIND_FOLD, 1, stride, 1);
    const int64_t most_fold = std::min<int64_t>(
        {last ? kMostFold : kMostLeadingFold, problem_.y().dims(index + 2),
         (last ? kEnoughChannels : kEnoughForLeadingAxes) /
             std::min(inputs, outputs)});
    for (int fold = 2; fold <= most_fold; fold *= 2) {
      go_on(Axis::KIND_FOLD, fold, fold * stride, fold);
    }
    if ((taps > 1 || stride > 1) && inputs <= kMostChannelsForTaps) {
      go_on(Axis::KIND_TAPS_TO_X, 0, taps, 1);
    }
    if (taps > 1 && stride == 1 && outputs <= kMostChannelsForTaps) {
      go_on(Axis::KIND_TAPS_TO_Y, 0, 1, taps);
    }
  }

  void ChooseShifts(const v1::Recipe& unshifted) {
    if (std::ranges::count(unshifted.axes(), Axis::KIND_FOLD, &Axis::kind) ==
        0) {
      Add(unshifted, v1::LAYOUT_NHWC);
      // cuDNN runs a pointwise filter on channels first as a matrix product.
      if (problem_.layout() == v1::LAYOUT_NCHW) Add(unshifted, v1::LAYOUT_NCHW);
      return;
    }
    for (const Shift shift : {Shift::kNone, Shift::kOfX, Shift::kOfY}) {
      v1::Recipe recipe = unshifted;
      for (int i = 0; i < recipe.axes_size(); ++i) {
        if (recipe.axes(i).kind() != Axis::KIND_FOLD) continue;
        SetShift(problem_, i, shift, *recipe.mutable_axes(i));
      }
      Add(std::move(recipe), v1::LAYOUT_NHWC);
    }
  }

  void Add(v1::Recipe recipe, v1::Layout layout) {
    // Fast kernels need 16 bytes of channels. Channels first, padding a tensor
    // that has no window would cost a copy of it.
    const auto multiple = [&](Axis::Kind widening) {
      const bool pad =
          layout == v1::LAYOUT_NHWC ||
          std::ranges::count(recipe.axes(), widening, &Axis::kind) > 0;
      return pad ? kMaxAlignment / ElementBytes(problem_.dtype()) : 1;
    };
    recipe.set_layout(layout);
    recipe.set_x_multiple(multiple(Axis::KIND_TAPS_TO_X));
    recipe.set_y_multiple(multiple(Axis::KIND_TAPS_TO_Y));
    const absl::StatusOr<Lowering> lowering = Lower(problem_, recipe);
    if (!lowering.ok()) return;
    AddSwaps(recipe);
    // cuDNN's fast grouped kernels need a power of two of channels.
    if (lowering->x.groups > 1 && layout == v1::LAYOUT_NHWC) {
      const auto power_of_two = [](const TensorMap& map) {
        return static_cast<int>(std::bit_ceil(
            static_cast<uint64_t>(std::min(map.width, kMostWindowChannels))));
      };
      recipe.set_x_multiple(power_of_two(lowering->x));
      recipe.set_y_multiple(power_of_two(lowering->y));
      AddSwaps(recipe);
    }
  }

  void AddSwaps(v1::Recipe recipe) {
    // No forward pass is swapped: cuDNN's forward kernels are its best.
    std::string last_inner;
    for (const bool swap : {false, true}) {
      if (swap && problem_.pass() == v1::PASS_FWD) break;
      recipe.set_swap(swap);
      const absl::StatusOr<Lowering> lowering = Lower(problem_, recipe);
      if (!lowering.ok()) break;
      recipe.set_flatten(SpatialDims(problem_) == 3 && CanFlatten(*lowering));
      // In a weight gradient whose x and y are alike, a swap changes nothing.
      if (problem_.pass() == v1::PASS_WGRAD &&
          lowering->x.width == lowering->y.width) {
        const auto inner = InnerProblem(problem_, recipe, *lowering);
        if (!inner.ok() || ProblemKey(*inner) == last_inner) break;
        last_inner = ProblemKey(*inner);
      }
      if (ChangesSomething(recipe, *lowering) &&
          seen_.insert(Outcome(recipe, *lowering)).second) {
        proposals_.push_back(
            {recipe, EstimateTime(device_, problem_, recipe, *lowering)});
      }
    }
  }

  static bool ChangesSomething(const v1::Recipe& recipe,
                               const Lowering& lowering) {
    return recipe.flatten() || std::ranges::count(lowering.is_view, false) > 0;
  }

  // Equal for recipes that come to the same copies and inner problem.
  static std::vector<int64_t> Outcome(const v1::Recipe& recipe,
                                      const Lowering& lowering) {
    std::vector<int64_t> numbers = {recipe.merge(), recipe.layout(),
                                    recipe.swap(), lowering.x.width,
                                    lowering.y.width};
    for (int i = 0; i < kAxes; ++i) {
      for (const AxisMap& axis : {lowering.x.axes[i], lowering.y.axes[i]}) {
        numbers.insert(numbers.end(),
                       {axis.rows, axis.start, axis.step, axis.window});
      }
      numbers.push_back(lowering.w.axes[i].taps);
    }
    return numbers;
  }

  const v1::DeviceModel& device_;
  const v1::Problem& problem_;
  absl::flat_hash_set<std::vector<int64_t>> seen_;
  std::vector<Proposal> proposals_;
};

}  // namespace

std::vector<Proposal> Propose(const v1::DeviceModel& device,
                              const v1::Problem& problem) {
  return Proposer(device, problem).Run();
}

}  // namespace tunerd::rewrite
