// Recipes as data. rewrite/ works out what they mean for a problem.
#pragma once

#include <string>

#include "tunerd/v1/recipe.pb.h"

namespace tunerd {

// The pass that the inner problem of `recipe` has when the outer has `pass`.
v1::Pass InnerPass(v1::Pass pass, const v1::Recipe& recipe);

// A text that is equal for equal recipes. It is part of ChoiceKey.
std::string RecipeKey(const v1::Recipe& recipe);

// The recipe in words, such as "fold W by 4, channels last" or "merge 3 groups,
// channels last, swapped". Axes are called D, H and W. Shifts and padding are
// left out, so two recipes can read alike.
std::string FormatRecipe(const v1::Recipe& recipe);

}  // namespace tunerd
