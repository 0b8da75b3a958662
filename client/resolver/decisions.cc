#include "client/resolver/decisions.h"

#include "conv/choice.h"
#include "conv/key.h"
#include "conv/select.h"
#include "rewrite/carry_over.h"

namespace tunerd {

bool PrefersStoredKernels(const v1::Decision& decision) {
  return decision.has_pick() && !decision.prefer_heuristic();
}

std::vector<const v1::Candidate*> Ranked(const v1::Decision& decision) {
  std::vector<const v1::Candidate*> ranked;
  if (decision.has_pick()) ranked.push_back(&decision.pick());
  for (const v1::Candidate& alternative : decision.alternatives()) {
    ranked.push_back(&alternative);
  }
  return ranked;
}

std::vector<const v1::Candidate*> RankedRewrites(const v1::Decision& decision) {
  std::vector<const v1::Candidate*> ranked;
  if (decision.has_rewrite()) ranked.push_back(&decision.rewrite());
  for (const v1::Candidate& other : decision.other_rewrites()) {
    ranked.push_back(&other);
  }
  return ranked;
}

bool Replaces(const v1::Decision& decision, const v1::Candidate& rewrite,
              const v1::Candidate& plain) {
  return &rewrite == &decision.rewrite() || Beats(rewrite, plain);
}

bool HoldsAtThisSize(const v1::Decision& decision, const v1::Candidate& rewrite,
                     const v1::Problem& problem) {
  return !IsNearest(decision) ||
         rewrite::CarriesOver(rewrite.choice().rewrite().recipe(),
                              decision.tuned_problem(), problem);
}

const v1::Plan* StoredPlan(const v1::Decision& decision,
                           const v1::Choice& choice) {
  for (const v1::Plan& plan : decision.plans()) {
    if (ChoiceKey(plan.choice()) == ChoiceKey(choice)) return &plan;
  }
  return nullptr;
}

bool IsSlowerThanHeuristic(const v1::Decision& decision,
                           const v1::Candidate& candidate) {
  const v1::Candidate& baseline = decision.baseline();
  return baseline.has_timing() &&
         ChoiceKey(candidate.choice()) != ChoiceKey(baseline.choice()) &&
         Cost(candidate) > Cost(baseline);
}

AnswerSource ExplainSource(const v1::Decision& decision,
                           const v1::Candidate* served) {
  if (!decision.has_pick()) return {v1::OUTCOME_MISS, decision.message()};
  if (served == nullptr) {
    if (!decision.prefer_heuristic()) {
      return {v1::OUTCOME_MISS, "no stored kernel suits this call"};
    }
    return {v1::OUTCOME_MISS,
            decision.baseline().has_timing()
                ? "the nearest size's faster kernels do not carry over"
                : "the sweep could not time the heuristic's pick"};
  }
  if (served == &decision.pick() || served == &decision.rewrite()) {
    return {decision.outcome(), decision.message()};
  }
  return {decision.outcome() == v1::OUTCOME_PINNED ? v1::OUTCOME_HIT
                                                   : decision.outcome(),
          "the first choice does not suit this call"};
}

const char* SourceName(v1::Outcome outcome) {
  switch (outcome) {
    case v1::OUTCOME_HIT:
      return "cache";
    case v1::OUTCOME_SWEPT:
      return "swept";
    case v1::OUTCOME_PINNED:
      return "pinned";
    case v1::OUTCOME_NEAREST:
      return "nearest";
    default:
      return "heuristic";
  }
}

}  // namespace tunerd
