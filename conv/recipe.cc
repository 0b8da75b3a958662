#include "conv/recipe.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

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

}  // namespace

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
