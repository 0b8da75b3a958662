#include "conv/recipe.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "conv/problem.h"

namespace tunerd {
namespace {

// The letters of the axes of one kind, such as "HxW", and their folds.
struct AxesOfKind {
  std::string letters, folds;
};

AxesOfKind FindAxes(const v1::Recipe& recipe, v1::Recipe::Axis::Kind kind) {
  std::vector<std::string> letters;
  std::vector<int> folds;
  for (int i = 0; i < recipe.axes_size(); ++i) {
    if (recipe.axes(i).kind() != kind) continue;
    const int from_last = recipe.axes_size() - 1 - i;
    letters.emplace_back(from_last == 0 ? "W" : (from_last == 1 ? "H" : "D"));
    folds.push_back(recipe.axes(i).fold());
  }
  return {absl::StrJoin(letters, "x"), absl::StrJoin(folds, "x")};
}

bool IsWellFormed(const v1::Recipe::Axis& axis) {
  if (axis.kind() != v1::Recipe::Axis::KIND_FOLD) {
    return v1::Recipe::Axis::Kind_IsValid(axis.kind());
  }
  return axis.fold() >= 1 && axis.x_shift() >= 0 && axis.y_shift() >= 0;
}

}  // namespace

absl::Status CheckRecipe(const v1::Problem& problem, const v1::Recipe& recipe) {
  const auto is_multiple = [](int n) { return n >= 1 && n <= 256; };
  const struct {
    bool holds;
    const char* message;
  } rules[] = {
      {problem.api() == v1::API_GRAPH && problem.dtype() != v1::DATA_TYPE_F64,
       "rewrites are for the graph API, and for f32, f16 and bf16"},
      {recipe.axes_size() == SpatialDims(problem),
       "the recipe has another number of axes"},
      {std::ranges::all_of(recipe.axes(), IsWellFormed),
       "an axis is of an unknown kind, or has no fold or a negative shift"},
      {recipe.merge() >= 1 && problem.groups() % recipe.merge() == 0,
       "the groups that are merged must divide the groups"},
      {recipe.layout() == v1::LAYOUT_NHWC || recipe.layout() == v1::LAYOUT_NCHW,
       "the inner layout must be nhwc or nchw"},
      {is_multiple(recipe.x_multiple()) && is_multiple(recipe.y_multiple()),
       "channels are padded to a multiple of 1 to 256"},
      {!recipe.flatten() || SpatialDims(problem) == 3,
       "only a 3D problem has an axis to flatten"}};
  for (const auto& [holds, message] : rules) {
    if (!holds) return absl::InvalidArgumentError(message);
  }
  return absl::OkStatus();
}

v1::Pass InnerPass(v1::Pass pass, const v1::Recipe& recipe) {
  if (!recipe.swap() || pass == v1::PASS_WGRAD) return pass;
  return pass == v1::PASS_FWD ? v1::PASS_DGRAD : v1::PASS_FWD;
}

std::string RecipeKey(const v1::Recipe& recipe) {
  std::string key;
  for (const v1::Recipe::Axis& axis : recipe.axes()) {
    absl::StrAppend(&key, axis.kind(), ":", axis.fold(), ":", axis.x_shift(),
                    ":", axis.y_shift(), axis.zero_taps() ? "z," : ",");
  }
  absl::StrAppend(&key, "m", recipe.merge(), "l", recipe.layout(), "x",
                  recipe.x_multiple(), "y", recipe.y_multiple(),
                  recipe.swap() ? "s" : "", recipe.flatten() ? "f" : "");
  return key;
}

std::string FormatRecipe(const v1::Recipe& recipe) {
  using Axis = v1::Recipe::Axis;
  std::vector<std::string> parts;
  if (const AxesOfKind axes = FindAxes(recipe, Axis::KIND_FOLD);
      !axes.letters.empty()) {
    parts.push_back(absl::StrCat("fold ", axes.letters, " by ", axes.folds));
  }
  for (const auto& [kind, side] : {std::pair(Axis::KIND_TAPS_TO_X, "input"),
                                   std::pair(Axis::KIND_TAPS_TO_Y, "output")}) {
    const AxesOfKind axes = FindAxes(recipe, kind);
    if (axes.letters.empty()) continue;
    parts.push_back(absl::StrCat(axes.letters, " taps to ", side, " channels"));
  }
  if (recipe.merge() > 1) {
    parts.push_back(absl::StrCat("merge ", recipe.merge(), " groups"));
  }
  parts.emplace_back(recipe.layout() == v1::LAYOUT_NCHW ? "channels first"
                                                        : "channels last");
  if (recipe.swap()) parts.emplace_back("swapped");
  if (recipe.flatten()) parts.emplace_back("as 2D");
  return absl::StrJoin(parts, ", ");
}

}  // namespace tunerd
