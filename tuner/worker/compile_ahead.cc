#include "tuner/worker/compile_ahead.h"

#include <algorithm>
#include <chrono>

#include "base/status.h"
#include "conv/choice.h"
#include "conv/key.h"
#include "dnn/engines.h"
#include "dnn/plan.h"

namespace tunerd {
namespace {

struct Leftovers {
  std::shared_ptr<cudnnContext> handle;
  std::optional<ExecutionPlan> plan;
};

absl::StatusOr<v1::Plan> CompileInto(const Cudnn& cudnn,
                                     const v1::Problem& problem,
                                     Leftovers& leftovers) {
  cudnnHandle_t handle = nullptr;
  RETURN_IF_ERROR(cudnn.Check(cudnn.Create(&handle), "starting cuDNN"));
  leftovers.handle.reset(handle, cudnn.Destroy);
  ASSIGN_OR_RETURN(
      const Graph graph,
      BuildGraph(cudnn, {.handle = handle}, problem, problem.compute_type()));
  ASSIGN_OR_RETURN(const std::vector<worker::Offer> offers,
                   Suggest(graph, CUDNN_HEUR_MODE_INSTANT));
  if (offers.empty() || !offers[0].notes().runtime_compiled()) {
    return absl::NotFoundError("the heuristic's pick needs no compiler");
  }
  v1::Plan plan;
  *plan.mutable_choice() = offers[0].choice();
  ASSIGN_OR_RETURN(leftovers.plan, BuildPlan(graph, plan.choice().engine()));
  ASSIGN_OR_RETURN(*plan.mutable_json(), SerializePlan(*leftovers.plan));
  return plan;
}

}  // namespace

CompiledPlan CompileHeuristicPick(const Cudnn& cudnn,
                                  const v1::Problem& problem) {
  const auto leftovers = std::make_shared<Leftovers>();
  absl::StatusOr<v1::Plan> plan = CompileInto(cudnn, problem, *leftovers);
  if (!plan.ok()) return {std::nullopt, leftovers};
  return {*std::move(plan), leftovers};
}

void CompileAhead::StartGradients(const v1::Problem& problem) {
  if (problem.pass() != v1::PASS_FWD) return;
  CollectFinished();
  for (const v1::Pass pass : {v1::PASS_DGRAD, v1::PASS_WGRAD}) {
    v1::Problem gradient = problem;
    gradient.set_pass(pass);
    const std::string key = ProblemKey(gradient);
    if (std::ranges::count(tasks_, key, &Task::problem_key) > 0) continue;
    if (tasks_.size() == kMaxProblems) tasks_.pop_front();
    tasks_.push_back({key, std::async(std::launch::async, compile_, gradient)});
  }
}

std::optional<std::string> CompileAhead::Find(const v1::Problem& problem,
                                              const v1::Choice& choice) {
  const auto task =
      std::ranges::find(tasks_, ProblemKey(problem), &Task::problem_key);
  if (task == tasks_.end()) return std::nullopt;
  if (task->running.valid()) task->running.wait();
  CollectFinished();
  if (!task->plan || ChoiceKey(task->plan->choice()) != ChoiceKey(choice)) {
    return std::nullopt;
  }
  return task->plan->json();
}

void CompileAhead::CollectFinished() {
  for (Task& task : tasks_) {
    if (task.running.valid() && task.running.wait_for(std::chrono::seconds(
                                    0)) == std::future_status::ready) {
      task.plan = task.running.get().plan;
    }
  }
}

}  // namespace tunerd
