#include "tests/rewrite/random_rewrites.h"

#include <utility>
#include <vector>

#include "conv/problem.h"

namespace tunerd::rewrite {

int RandomRewrites::Between(int least, int most) {
  return least + static_cast<int>(random_() % (most - least + 1));
}

v1::Problem RandomRewrites::PackedProblem() {
  v1::Problem p;
  p.set_pass(Among({v1::PASS_FWD, v1::PASS_DGRAD, v1::PASS_WGRAD}));
  p.set_dtype(
      Among({v1::DATA_TYPE_F16, v1::DATA_TYPE_BF16, v1::DATA_TYPE_F32}));
  p.set_layout(Among({v1::LAYOUT_NCHW, v1::LAYOUT_NHWC}));
  if (OneIn(8)) p.set_mode(v1::MODE_CONVOLUTION);
  p.set_groups(Among({1, 1, 1, 2, 3, 4}));
  const int axes = Between(1, 3);
  const auto channels = [&] {
    return Among({1, 1, 2, 3, 4, 5, 8, axes == 1 ? 35 : 1});
  };
  p.mutable_x()->add_dims(Between(1, 2));
  p.mutable_w()->add_dims(p.groups() * channels());
  p.mutable_w()->add_dims(channels());
  p.mutable_x()->add_dims(p.groups() * p.w().dims(1));
  // Round sizes make views and wide units likely, and the others borders.
  const int round = Among({1, 1, 4, 8});
  for (int i = 0; i < axes; ++i) {
    const int most = axes == 1 ? 150 : (axes == 2 ? 14 : 6);
    p.mutable_x()->add_dims((Between(1, most) + round - 1) / round * round);
    p.mutable_w()->add_dims(Between(1, axes == 1 ? 7 : 6 - axes));
    p.add_stride(Among({1, 1, 1, 2, 2, 3}));
    p.add_dilation(Among({1, 1, 1, 2, 3}));
    p.add_pad_before(OneIn(2) ? p.w().dims(i + 2) / 2 : Between(0, 4));
    p.add_pad_after(OneIn(6) ? Between(0, 3) : p.pad_before(i));
  }
  return p;
}

void RandomRewrites::Loosen(v1::Layout layout, int element_bytes,
                            v1::Tensor& tensor) {
  if (OneIn(10)) tensor.set_alignment(element_bytes << Between(0, 1));
  if (!OneIn(10)) return;
  std::vector<int64_t> room(tensor.dims().begin(), tensor.dims().end());
  const int axis = Between(1, tensor.dims_size() - 1);
  room[axis] += Between(1, 2);
  const std::vector<int64_t> strides = PackedStrides(room, layout);
  tensor.mutable_strides()->Assign(strides.begin(), strides.end());
}

v1::Problem RandomRewrites::NextProblem() {
  while (true) {
    const v1::Problem drawn = PackedProblem();
    // The filter may be larger than the input.
    absl::StatusOr<v1::Problem> p = Canonicalize(drawn);
    if (!p.ok()) continue;
    for (v1::Tensor* tensor :
         {p->mutable_x(), p->mutable_w(), p->mutable_y()}) {
      Loosen(drawn.layout(), ElementBytes(drawn.dtype()), *tensor);
    }
    return Canonicalize(*p).value();
  }
}

v1::Recipe RandomRewrites::RecipeFor(const v1::Problem& problem) {
  v1::Recipe recipe;
  for (int i = 0; i < SpatialDims(problem); ++i) {
    v1::Recipe::Axis& axis = *recipe.add_axes();
    axis.set_kind(
        static_cast<v1::Recipe::Axis::Kind>(Among({0, 0, 1, 1, 2, 3})));
    if (axis.kind() != v1::Recipe::Axis::KIND_FOLD) continue;
    axis.set_fold(Among({1, 2, 2, 3, 4, SpatialDims(problem) == 2 ? 8 : 1}));
    if (OneIn(2)) axis.set_x_shift(Between(0, 5));
    if (OneIn(3)) axis.set_y_shift(Between(0, axis.fold() - 1));
    axis.set_zero_taps(OneIn(2));
  }
  recipe.set_merge(Between(1, static_cast<int>(problem.groups())));
  recipe.set_layout(OneIn(4) ? v1::LAYOUT_NCHW : v1::LAYOUT_NHWC);
  recipe.set_x_multiple(Among({1, 4, 8, 8}));
  recipe.set_y_multiple(Among({1, 4, 8, 8}));
  recipe.set_swap(OneIn(2));
  recipe.set_flatten(SpatialDims(problem) == 3 && OneIn(2));
  return recipe;
}

DrawnRewrite RandomRewrites::Next() {
  while (true) {
    v1::Problem problem = NextProblem();
    v1::Recipe recipe = RecipeFor(problem);
    if (!Lower(problem, recipe).ok()) continue;
    // What can be lowered has a valid inner problem.
    Schedule schedule = Schedule::Create(problem, recipe).value();
    if (IsAffordable(schedule)) {
      return {std::move(problem), std::move(recipe), std::move(schedule)};
    }
  }
}

bool IsAffordable(const Schedule& schedule) {
  return Flops(schedule.inner) < 4e5;
}

}  // namespace tunerd::rewrite
