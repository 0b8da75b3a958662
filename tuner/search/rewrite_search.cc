#include "tuner/search/rewrite_search.h"

#include <algorithm>
#include <vector>

#include "conv/recipe.h"
#include "rewrite/proposals.h"
#include "tuner/measure/race.h"
#include "tuner/search/explore.h"
#include "tuner/search/survey.h"

namespace tunerd {
namespace {

// The shares of the budget by which each stage ends. The knobs of the recipes
// get more if the plain kernels are too far behind to catch up.
constexpr double kSurveyShare = 0.3;
constexpr double kKnobShare = 0.6;
constexpr double kKnobShareIfAhead = 0.8;

// How many recipes have their knobs searched, and how far behind the fastest
// kernel that search can bring one back from.
constexpr size_t kExploredRecipes = 2;
constexpr double kRecoverableRatio = 1.25;

// No other engine makes up for a recipe that is this far behind.
constexpr double kHopelessRatio = 3;

void SurveyRecipes(SweepSession& session, absl::Span<Trial* const> plain,
                   const EffortParameters& effort, absl::Duration until) {
  size_t surveyed = 0;
  for (const rewrite::Proposal& proposal :
       rewrite::Propose(session.key().device(), session.problem())) {
    if (proposal.expected_us >
        effort.max_estimate_ratio * FastestUs(session.all_trials())) {
      continue;
    }
    // A deep sweep tries all that a quick one does, however small its budget.
    const bool assured = surveyed < kQuickEffort.max_recipes;
    if (surveyed++ == effort.max_recipes ||
        (!assured && session.Elapsed() >= until)) {
      return;
    }
    session.SetScope({.rewrites = true, .recipe = proposal.recipe});
    SurveyRecipe(session);
    if (effort.explores &&
        FastestUs(session.trials()) <=
            kHopelessRatio * FastestUs(session.all_trials())) {
      WidenRecipeSurvey(session, plain);
    }
  }
}

// Other engines seldom beat the heuristic's first few. So a quick sweep tries
// them for one recipe, and only if that is ahead of the plain kernels.
void WidenLeadingRecipe(SweepSession& session, absl::Span<Trial* const> plain) {
  session.SetScope({.rewrites = true});
  const std::vector<Trial*> rewrites = FastestFirst(session.trials());
  if (rewrites.empty() || rewrites[0]->Time() >= FastestUs(plain)) return;
  session.SetScope(
      {.rewrites = true,
       .recipe = rewrites[0]->candidate.choice().rewrite().recipe()});
  WidenRecipeSurvey(session, plain);
}

// The recipes whose knobs are worth searching, the fastest first.
std::vector<v1::Recipe> LeadingRecipes(const SweepSession& session) {
  const double most_us = kRecoverableRatio * FastestUs(session.all_trials());
  std::vector<v1::Recipe> recipes;
  for (const Trial* trial : FastestFirst(session.trials())) {
    if (trial->Time() > most_us || recipes.size() == kExploredRecipes) break;
    const v1::Recipe& recipe = trial->candidate.choice().rewrite().recipe();
    if (std::ranges::count(recipes, RecipeKey(recipe), RecipeKey) == 0) {
      recipes.push_back(recipe);
    }
  }
  return recipes;
}

void ExploreRecipes(SweepSession& session, absl::Span<Trial* const> plain,
                    absl::Duration budget) {
  session.SetScope({.rewrites = true});
  Race(session, session.trials(), kQuickEffort.race_time);
  const bool ahead =
      kRecoverableRatio * FastestUs(session.trials()) < FastestUs(plain);
  const absl::Duration until =
      budget * (ahead ? kKnobShareIfAhead : kKnobShare);
  const std::vector<v1::Recipe> recipes = LeadingRecipes(session);
  for (size_t i = 0; i < recipes.size() && session.Elapsed() < until; ++i) {
    const absl::Duration now = session.Elapsed();
    session.SetScope({.rewrites = true, .recipe = recipes[i]});
    Explore(session, now + (until - now) / (recipes.size() - i));
  }
}

}  // namespace

void SearchRewrites(SweepSession& session, const EffortParameters& effort,
                    absl::Duration budget) {
  const std::vector<Trial*> plain = session.trials();
  // A rewrite cannot be verified or served without a plain kernel.
  if (FastestUs(plain) == 0) return;
  SurveyRecipes(session, plain, effort, budget * kSurveyShare);
  if (effort.explores) {
    ExploreRecipes(session, plain, budget);
  } else {
    WidenLeadingRecipe(session, plain);
  }
  session.SetScope({});
}

}  // namespace tunerd
