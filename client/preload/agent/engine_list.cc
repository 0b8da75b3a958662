#include "client/preload/agent/engine_list.h"

#include <algorithm>
#include <utility>

#include "client/cudnn/rewrite_checker.h"

namespace tunerd::preload {

EngineList::EngineList(std::shared_ptr<const ServedProblem> problem,
                       const Graph& graph)
    : problem_(std::move(problem)),
      checker_(graph, problem_->requirement, *problem_->decision),
      plain_(MakeShortlist(
          Ranked(*problem_->decision),
          [this](const v1::Candidate& each) { return Works(each); })) {}

std::vector<GraphAnswer::Served> EngineList::WithRewrites() {
  std::vector<GraphAnswer::Served> served;
  for (const Listed& each : AddRewrites(
           *problem_->decision, plain_,
           [this](const Listed& carrier) { return CarrierWorks(carrier); })) {
    const CheckedEngine& checked = *checked_.at(each.plain);
    served.push_back(
        {checked.parts,
         {problem_, each.plain, each.rewrite, checked.stored_plan}});
  }
  return served;
}

bool EngineList::Works(const v1::Candidate& plain) {
  const auto [place, is_new] = checked_.try_emplace(&plain);
  if (is_new && checker_.Check(plain)) place->second = checker_.engine();
  return place->second.has_value();
}

bool EngineList::CarrierWorks(const Listed& carrier) {
  const ServedProblem& problem = *problem_;
  if (!problem.requirement.AcceptsRewrite(*carrier.rewrite) ||
      !HoldsAtThisSize(*problem.decision, *carrier.rewrite,
                       problem.requirement.problem())) {
    return false;
  }
  if (std::ranges::count(plain_.candidates, carrier.plain) > 0) return true;
  // This carrier is slower than the kernel that the job would otherwise get, so
  // it is listed only if its rewrite is known to build.
  return Works(*carrier.plain) &&
         BuildCheckedRewrite(problem.cudnn, problem.handle, problem.requirement,
                             *problem.decision, *carrier.rewrite)
             .ok();
}

}  // namespace tunerd::preload
