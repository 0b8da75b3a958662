#include "tuner/worker/compile_ahead.h"

#include <algorithm>
#include <future>
#include <map>
#include <memory>

#include "base/status.h"
#include "conv/choice.h"
#include "conv/key.h"
#include "dnn/engines.h"
#include "dnn/plan.h"

namespace tunerd {

absl::StatusOr<v1::Plan> CompileHeuristicPick(const Cudnn& cudnn,
                                              const v1::Problem& problem) {
  cudnnHandle_t raw = nullptr;
  RETURN_IF_ERROR(cudnn.Check(cudnn.Create(&raw), "starting cuDNN"));
  const std::shared_ptr<cudnnContext> handle(raw, cudnn.Destroy);
  ASSIGN_OR_RETURN(
      const Graph graph,
      BuildGraph(cudnn, {.handle = raw}, problem, problem.compute_type()));
  ASSIGN_OR_RETURN(const std::vector<worker::Offer> offers,
                   Suggest(graph, CUDNN_HEUR_MODE_INSTANT));
  if (offers.empty() || !offers[0].notes().runtime_compiled()) {
    return absl::NotFoundError("the heuristic's pick needs no compiler");
  }
  v1::Plan plan;
  *plan.mutable_choice() = offers[0].choice();
  ASSIGN_OR_RETURN(const ExecutionPlan built,
                   BuildPlan(graph, plan.choice().engine()));
  ASSIGN_OR_RETURN(*plan.mutable_json(), SerializePlan(built));
  return plan;
}

void CompileAhead::During(const v1::Problem& problem,
                          absl::FunctionRef<void()> work) {
  std::map<std::string, std::future<absl::StatusOr<v1::Plan>>> running;
  for (const v1::Pass pass : {v1::PASS_DGRAD, v1::PASS_WGRAD}) {
    v1::Problem gradient = problem;
    gradient.set_pass(pass);
    const std::string key = ProblemKey(gradient);
    if (problem.pass() == v1::PASS_FWD &&
        std::ranges::count(compiled_, key, &Compiled::problem_key) == 0) {
      running[key] = std::async(std::launch::async, compile_, gradient);
    }
  }
  work();
  for (auto& [key, plan] : running) {
    if (compiled_.size() == kMaxProblems) compiled_.pop_front();
    compiled_.push_back({key, plan.get()});
  }
}

std::optional<std::string> CompileAhead::Find(const v1::Problem& problem,
                                              const v1::Choice& choice) const {
  const auto found =
      std::ranges::find(compiled_, ProblemKey(problem), &Compiled::problem_key);
  if (found == compiled_.end() || !found->plan.ok() ||
      ChoiceKey(found->plan->choice()) != ChoiceKey(choice)) {
    return std::nullopt;
  }
  return found->plan->json();
}

}  // namespace tunerd
