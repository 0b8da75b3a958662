#include "rewrite/lowering.h"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "base/integers.h"
#include "base/status.h"
#include "conv/problem.h"
#include "conv/recipe.h"

namespace tunerd::rewrite {
namespace {

// The copy kernels count rows, and offsets within a sample or a filter, in 32
// bits. Offsets of samples and of inner rows have 64.
constexpr int64_t kMaxIndex = (int64_t{1} << 31) - (1 << 16);
// Leaves room to add a window and a shift to a position.
constexpr int64_t kMaxPosition = int64_t{1} << 29;

absl::Status Require(bool holds, const char* otherwise) {
  return holds ? absl::OkStatus() : absl::InvalidArgumentError(otherwise);
}

// Whether the product of positive `factors` is at most `most`.
bool ProductWithin(std::initializer_list<int64_t> factors, int64_t most) {
  for (const int64_t factor : factors) most /= factor;
  return most > 0;
}

// One axis of all that Lower works out. It starts as the outer problem's.
struct AxisParts {
  AxisMap& x;
  AxisMap& y;
  TapMap& w;
  InnerAxis& inner;
};

// Output `j` of an inner row reads, at outer tap `r`, the input that lies
// j * stride + r * dilation - lead past the start of the same row of x.
absl::Status Fold(const v1::Recipe::Axis& recipe, bool writes_x,
                  const AxisParts& parts) {
  const auto& [x, y, w, inner] = parts;
  const int64_t fold = recipe.fold();
  const int64_t block = fold * inner.stride;
  RETURN_IF_ERROR(Require(fold >= 1 && block <= kMaxWindow,
                          "a fold times its stride must be 1 to 511"));
  RETURN_IF_ERROR(
      Require(recipe.x_shift() >= 0 && recipe.y_shift() >= 0 &&
                  recipe.x_shift() < inner.pad_before + block &&
                  recipe.y_shift() < fold,
              "a shift is negative, or would leave a whole row unused"));
  const int64_t lead =
      inner.pad_before - recipe.x_shift() + recipe.y_shift() * inner.stride;
  const int64_t reach =
      (w.size - 1) * inner.dilation + (fold - 1) * inner.stride;
  int64_t pad = CeilDiv(lead, block);
  w.taps = pad + FloorDiv(reach - lead, block) + 1;
  x.start = -recipe.x_shift();
  y.start = -recipe.y_shift();
  x.step = x.window = block;
  y.step = y.window = fold;
  x.rows = CeilDiv(x.size - x.start, block);
  y.rows = CeilDiv(y.size - y.start, fold);

  // How many more rows of y the inner convolution gives than are needed.
  const int64_t surplus = x.rows + 2 * pad - w.taps + 1 - y.rows;
  if (recipe.zero_taps()) {
    w.taps += std::abs(surplus);
    if (surplus < 0) pad -= surplus;
  } else if (surplus > 0 && (writes_x || pad > 0 || x.start == 0)) {
    y.rows += surplus;
  } else {
    // With a surplus, the rows of x that go are read by no output.
    x.rows -= surplus;
  }
  w.dilation = inner.dilation;
  w.y_step = inner.stride;
  w.origin = lead - pad * block;
  inner = {.pad_before = pad, .pad_after = pad};
  return absl::OkStatus();
}

void TapsToX(const AxisParts& parts) {
  const auto& [x, y, w, inner] = parts;
  x.rows = y.size;
  x.start = -inner.pad_before;
  x.step = inner.stride;
  x.window = w.size;
  x.spacing = w.size > 1 ? inner.dilation : 1;
  w.taps = 1;
  inner = {};
}

// Input `i` feeds the outputs i + padding - r * dilation. The window lists them
// in ascending order, so from the last tap to the first.
absl::Status TapsToY(const AxisParts& parts) {
  const auto& [x, y, w, inner] = parts;
  RETURN_IF_ERROR(
      Require(inner.stride == 1, "taps go to y only where the stride is 1"));
  y.rows = x.size;
  y.start = inner.pad_before - (w.size - 1) * inner.dilation;
  y.window = w.size;
  y.spacing = w.size > 1 ? inner.dilation : 1;
  w.taps = 1;
  w.y_step = 1;
  w.origin = w.size - 1;
  inner = {};
  return absl::OkStatus();
}

absl::Status LowerAxis(const v1::Problem& problem, int axis,
                       const v1::Recipe::Axis& recipe, Lowering& lowering) {
  const int at = axis + kAxes - SpatialDims(problem);
  const AxisParts parts = {lowering.x.axes[at], lowering.y.axes[at],
                           lowering.w.axes[at], lowering.axes[at]};
  const auto unchanged = [axis](const v1::Tensor& tensor) {
    const int64_t size = tensor.dims(axis + 2);
    return AxisMap{size, tensor.strides(axis + 2), size};
  };
  parts.x = unchanged(problem.x());
  parts.y = unchanged(problem.y());
  const AxisMap filter = unchanged(problem.w());
  parts.w = {filter.size, filter.stride, filter.size};
  if (problem.mode() == v1::MODE_CONVOLUTION) {
    lowering.w.first += (filter.size - 1) * filter.stride;
    parts.w.stride = -filter.stride;
  }
  parts.inner = {problem.stride(axis), problem.dilation(axis),
                 problem.pad_before(axis), problem.pad_after(axis)};
  RETURN_IF_ERROR(Require(parts.x.size + parts.inner.pad_before +
                                  parts.inner.pad_after + parts.inner.stride +
                                  parts.inner.dilation <
                              kMaxPosition,
                          "an axis is too long for a rewrite"));

  switch (recipe.kind()) {
    case v1::Recipe::Axis::KIND_UNSPECIFIED:
      return absl::OkStatus();
    case v1::Recipe::Axis::KIND_FOLD:
      return Fold(recipe, problem.pass() == v1::PASS_DGRAD, parts);
    case v1::Recipe::Axis::KIND_TAPS_TO_X:
      TapsToX(parts);
      return absl::OkStatus();
    case v1::Recipe::Axis::KIND_TAPS_TO_Y:
      return TapsToY(parts);
    default:
      return absl::InvalidArgumentError("an axis is of an unknown kind");
  }
}

// Fills in all of `map` but its axes, which are set.
absl::Status LowerChannels(const v1::Problem& problem, const v1::Recipe& recipe,
                           Role role, TensorMap& map) {
  const v1::Tensor& tensor = TensorOf(problem, role);
  const int multiple = role == kX ? recipe.x_multiple() : recipe.y_multiple();
  RETURN_IF_ERROR(Require(std::ranges::all_of(map.axes,
                                              [](const AxisMap& axis) {
                                                return axis.window <=
                                                       kMaxWindow;
                                              }),
                          "at most 511 taps of an axis become channels"));
  map.batch = tensor.dims(0);
  map.batch_stride = tensor.strides(0);
  map.groups = problem.groups() / recipe.merge();
  map.channels = tensor.dims(1) / map.groups;
  map.channel_stride = tensor.strides(1);
  map.width = CeilTo(map.channels * map.Window(), multiple);
  map.channel_fastest = tensor.dims(1) > 1 && map.channel_stride == 1;
  map.inner_channels_last = recipe.layout() == v1::LAYOUT_NHWC;

  int64_t window_span = 0;
  for (const AxisMap& axis : map.axes) {
    const int64_t reach = (axis.window - 1) * axis.spacing;
    RETURN_IF_ERROR(
        Require(ProductWithin({reach + 1, axis.stride + 1}, INT64_MAX / 4),
                "the tensors are too large for a rewrite"));
    window_span += reach * axis.stride;
  }
  const int64_t sample_span = Span(tensor) - (map.batch - 1) * map.batch_stride;
  return Require(ProductWithin({map.batch, map.axes[0].rows, map.axes[1].rows,
                                map.axes[2].rows},
                               kMaxIndex) &&
                     ProductWithin({map.groups, map.width}, kMaxPosition) &&
                     sample_span + window_span <= kMaxIndex &&
                     ProductWithin({map.batch, map.Rows(), map.InnerChannels()},
                                   int64_t{1} << 38),
                 "the tensors are too large for a rewrite");
}

// Checks, digit by digit, that a packed tensor has the outer one's strides.
class PackedOrder {
 public:
  // Digits come fastest first.
  void Add(int64_t size, int64_t outer_stride) {
    matches_ &= size == 1 || outer_stride == next_stride_;
    next_stride_ *= size;
  }
  bool matches() const { return matches_; }

 private:
  int64_t next_stride_ = 1;
  bool matches_ = true;
};

bool IsView(const TensorMap& map) {
  const auto tiles_exactly = [](const AxisMap& axis) {
    return axis.start == 0 && axis.rows * axis.window == axis.size;
  };
  if (!map.IsOneToOne() || map.width != map.channels * map.Window() ||
      !std::ranges::all_of(map.axes, tiles_exactly)) {
    return false;
  }
  PackedOrder order;
  const auto add_rows = [&] {
    for (int i = kAxes - 1; i >= 0; --i) {
      order.Add(map.axes[i].rows, map.axes[i].step * map.axes[i].stride);
    }
  };
  if (!map.inner_channels_last) add_rows();
  if (map.channel_fastest) order.Add(map.channels, map.channel_stride);
  for (int i = kAxes - 1; i >= 0; --i) {
    order.Add(map.axes[i].window, map.axes[i].stride);
  }
  if (!map.channel_fastest) order.Add(map.channels, map.channel_stride);
  order.Add(map.groups, map.channels * map.channel_stride);
  if (map.inner_channels_last) add_rows();
  order.Add(map.batch, map.batch_stride);
  return order.matches();
}

bool IsFilterView(const Lowering& lowering) {
  const auto& [x, y, w, axes, is_view] = lowering;
  const auto same_taps = [](const TapMap& axis) {
    return axis.taps == axis.size && axis.origin == 0 && axis.dilation == 1;
  };
  if (w.swap || w.merge > 1 || x.Window() * y.Window() > 1 ||
      x.width != x.channels || y.width != y.channels ||
      !std::ranges::all_of(w.axes, same_taps)) {
    return false;
  }
  PackedOrder order;
  if (x.inner_channels_last) order.Add(x.channels, w.x_stride);
  for (int i = kAxes - 1; i >= 0; --i) {
    order.Add(w.axes[i].size, w.axes[i].stride);
  }
  if (!x.inner_channels_last) order.Add(x.channels, w.x_stride);
  order.Add(y.InnerChannels(), w.y_stride);
  return order.matches();
}

// The padding of the mirrored convolution, at the end where `axis` has `pad`.
int64_t MirroredPad(const Lowering& lowering, int axis, int64_t pad) {
  return (lowering.w.axes[axis].taps - 1) * lowering.axes[axis].dilation - pad;
}

bool CanSwap(const Lowering& lowering) {
  for (int i = 0; i < kAxes; ++i) {
    const InnerAxis& axis = lowering.axes[i];
    if (axis.stride != 1 ||
        MirroredPad(lowering, i, std::max(axis.pad_before, axis.pad_after)) <
            0) {
      return false;
    }
  }
  return true;
}

// Whether the inner convolution treats each position on the axis by itself.
bool IsPointwise(const Lowering& lowering, int axis) {
  const InnerAxis& inner = lowering.axes[axis];
  return lowering.w.axes[axis].taps == 1 && inner.stride == 1 &&
         inner.pad_before == 0 && inner.pad_after == 0;
}

// The axis that flattening joins to the one before it, or for axis 0 to the
// batch. -1 if there is none.
int AxisToFlatten(const Lowering& lowering) {
  if (IsPointwise(lowering, 0) && lowering.x.inner_channels_last) return 0;
  for (int axis = kAxes - 1; axis > 0; --axis) {
    if (IsPointwise(lowering, axis) && IsPointwise(lowering, axis - 1)) {
      return axis;
    }
  }
  return -1;
}

// What the copy kernels cannot do.
absl::Status CheckCopies(const v1::Problem& problem, const Lowering& lowering) {
  for (const Role role : {kX, kY}) {
    if (lowering.is_view[role]) continue;
    const TensorMap& map = role == kX ? lowering.x : lowering.y;
    RETURN_IF_ERROR(Require(
        !map.inner_channels_last ||
            map.InnerChannels() * ElementBytes(problem.dtype()) % 16 == 0,
        "copied channels must fill whole multiples of 16 bytes"));
    RETURN_IF_ERROR(Require(
        role != OutputRole(problem.pass()) ||
            std::ranges::all_of(map.axes,
                                [](const AxisMap& axis) {
                                  return axis.step == 1 || axis.spacing == 1;
                                }),
        "an output's taps cannot have both a stride and a dilation"));
  }
  const std::array<TapMap, kAxes>& taps = lowering.w.axes;
  return Require(
      Span(problem.w()) <= kMaxIndex &&
          ProductWithin({lowering.y.InnerChannels(), lowering.x.width,
                         taps[0].taps, taps[1].taps, taps[2].taps},
                        kMaxIndex),
      "the filter is too large for a rewrite");
}

}  // namespace

Role OutputRole(v1::Pass pass) {
  return pass == v1::PASS_FWD ? kY : (pass == v1::PASS_DGRAD ? kX : kW);
}

const v1::Tensor& TensorOf(const v1::Problem& problem, Role role) {
  return role == kX ? problem.x() : (role == kW ? problem.w() : problem.y());
}

int64_t Lowering::InnerElements(Role role) const {
  if (role == kW) return y.InnerChannels() * x.width * w.Taps();
  return (role == kX ? x : y).InnerElements();
}

absl::StatusOr<Lowering> Lower(const v1::Problem& problem,
                               const v1::Recipe& recipe) {
  RETURN_IF_ERROR(CheckRecipe(problem, recipe));

  Lowering lowering;
  lowering.w = {.merge = recipe.merge(),
                .y_stride = problem.w().strides(0),
                .x_stride = problem.w().strides(1),
                .swap = recipe.swap()};
  for (int axis = 0; axis < recipe.axes_size(); ++axis) {
    RETURN_IF_ERROR(LowerAxis(problem, axis, recipe.axes(axis), lowering));
  }
  RETURN_IF_ERROR(LowerChannels(problem, recipe, kX, lowering.x));
  RETURN_IF_ERROR(LowerChannels(problem, recipe, kY, lowering.y));
  RETURN_IF_ERROR(Require(!recipe.swap() || CanSwap(lowering),
                          "a swap needs strides of 1, and padding within the "
                          "filter's reach"));
  RETURN_IF_ERROR(Require(!recipe.flatten() || CanFlatten(lowering),
                          "the inner problem has no axis to flatten"));

  lowering.is_view = {IsView(lowering.x), IsFilterView(lowering),
                      IsView(lowering.y)};
  // The inner problem is always fully aligned, which its fast kernels need.
  for (const Role role : kRoles) {
    lowering.is_view[role] &=
        TensorOf(problem, role).alignment() == kMaxAlignment;
  }
  RETURN_IF_ERROR(CheckCopies(problem, lowering));
  return lowering;
}

bool CanFlatten(const Lowering& lowering) {
  return AxisToFlatten(lowering) >= 0;
}

absl::StatusOr<v1::Problem> InnerProblem(const v1::Problem& problem,
                                         const v1::Recipe& recipe,
                                         const Lowering& lowering) {
  const TensorMap& input = recipe.swap() ? lowering.y : lowering.x;
  const TensorMap& output = recipe.swap() ? lowering.x : lowering.y;
  v1::Problem inner;
  inner.set_pass(InnerPass(problem.pass(), recipe));
  inner.set_dtype(problem.dtype());
  inner.set_compute_type(problem.compute_type());
  inner.set_layout(recipe.layout());
  inner.set_groups(input.groups);
  std::vector<int64_t> x = {input.batch, input.InnerChannels()};
  std::vector<int64_t> y = {output.batch, output.InnerChannels()};
  std::vector<int64_t> w = {output.InnerChannels(), input.width};
  const int flattened = recipe.flatten() ? AxisToFlatten(lowering) : -1;
  for (int i = kAxes - SpatialDims(problem); i < kAxes; ++i) {
    if (i == flattened) {
      (i == 0 ? x.front() : x.back()) *= input.axes[i].rows;
      (i == 0 ? y.front() : y.back()) *= output.axes[i].rows;
      continue;
    }
    x.push_back(input.axes[i].rows);
    y.push_back(output.axes[i].rows);
    w.push_back(lowering.w.axes[i].taps);
    const InnerAxis& axis = lowering.axes[i];
    const auto pad = [&](int64_t own) {
      return recipe.swap() ? MirroredPad(lowering, i, own) : own;
    };
    inner.add_pad_before(pad(axis.pad_before));
    inner.add_pad_after(pad(axis.pad_after));
    inner.add_stride(axis.stride);
    inner.add_dilation(axis.dilation);
  }
  inner.mutable_x()->mutable_dims()->Assign(x.begin(), x.end());
  inner.mutable_w()->mutable_dims()->Assign(w.begin(), w.end());
  inner.mutable_y()->mutable_dims()->Assign(y.begin(), y.end());
  return Canonicalize(inner);
}

}  // namespace tunerd::rewrite
