// Problems and recipes for the tests of rewrites.
#pragma once

#include <cstdint>
#include <vector>

#include "conv/problem.h"
#include "tunerd/v1/recipe.pb.h"

namespace tunerd::rewrite {

inline v1::DeviceModel H100() {
  v1::DeviceModel device;
  device.set_name("NVIDIA H100 80GB HBM3");
  device.set_compute_capability(90);
  device.set_sm_count(132);
  return device;
}

// The groups follow from the channels of `x` and `w`.
inline v1::Problem MakeProblem(v1::Pass pass, v1::DataType dtype,
                               v1::Layout layout, const std::vector<int64_t>& x,
                               const std::vector<int64_t>& w, int stride,
                               int pad) {
  v1::Problem problem;
  problem.set_pass(pass);
  problem.set_dtype(dtype);
  problem.set_layout(layout);
  problem.mutable_x()->mutable_dims()->Assign(x.begin(), x.end());
  problem.mutable_w()->mutable_dims()->Assign(w.begin(), w.end());
  problem.add_stride(stride);
  problem.add_pad_before(pad);
  return Canonicalize(problem).value();
}

// A recipe that changes only the layout, and pads the channels to eights.
inline v1::Recipe PlainRecipe(int axes, v1::Layout layout = v1::LAYOUT_NHWC) {
  v1::Recipe recipe;
  for (int i = 0; i < axes; ++i) recipe.add_axes();
  recipe.set_merge(1);
  recipe.set_layout(layout);
  recipe.set_x_multiple(8);
  recipe.set_y_multiple(8);
  return recipe;
}

}  // namespace tunerd::rewrite
