// Recipes as data. rewrite/ works out what they mean for a problem.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "tunerd/v1/recipe.pb.h"

namespace tunerd {

// InvalidArgument, with the reason, unless `recipe` is well formed and suits
// the API, type, rank and groups of the canonical `problem`. Whether it suits
// the sizes too is for rewrite::Lower to say.
absl::Status CheckRecipe(const v1::Problem& problem, const v1::Recipe& recipe);

// The pass that the inner problem of `recipe` has when the outer has `pass`.
v1::Pass InnerPass(v1::Pass pass, const v1::Recipe& recipe);

// A text that is equal for equal recipes. It is part of ChoiceKey.
std::string RecipeKey(const v1::Recipe& recipe);

// The recipe in words, such as "fold W by 4, channels last" or "merge 3 groups,
// channels last, swapped". Axes are called D, H and W. Shifts and padding are
// left out, so two recipes can read alike.
std::string FormatRecipe(const v1::Recipe& recipe);

}  // namespace tunerd
