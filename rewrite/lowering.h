// What a recipe means for one problem. Caches hold recipes beside engines that
// were verified for their inner problems, so these results must never change.
#pragma once

#include <array>
#include <cstdint>

#include "absl/status/statusor.h"
#include "rewrite/index_map.h"
#include "tunerd/v1/recipe.pb.h"

namespace tunerd::rewrite {

// The most places that a window may have on one axis.
inline constexpr int kMaxWindow = 511;

// x, w or y, as an index.
enum Role { kX, kW, kY };
inline constexpr Role kRoles[] = {kX, kW, kY};

Role OutputRole(v1::Pass pass);
const v1::Tensor& TensorOf(const v1::Problem& problem, Role role);

// The inner convolution on one axis, before any swap. Its sizes and taps are in
// the maps.
struct InnerAxis {
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
};

struct Lowering {
  TensorMap x, y;
  FilterMap w;
  std::array<InnerAxis, kAxes> axes;
  // By Role: the inner tensor is the outer one's memory, and needs no copy.
  std::array<bool, 3> is_view{};

  int64_t InnerElements(Role role) const;
};

// `problem` is canonical. InvalidArgument, with the reason, if the recipe does
// not apply to it.
absl::StatusOr<Lowering> Lower(const v1::Problem& problem,
                               const v1::Recipe& recipe);

// Whether Recipe.flatten may be set for a 3D problem with this lowering.
bool CanFlatten(const Lowering& lowering);

// The canonical problem that cuDNN is given. `lowering` is that of the other
// two. With Recipe.swap, its x is the inner form of the outer y, and the
// reverse.
absl::StatusOr<v1::Problem> InnerProblem(const v1::Problem& problem,
                                         const v1::Recipe& recipe,
                                         const Lowering& lowering);

}  // namespace tunerd::rewrite
