#include "client/cudnn/plan_checker.h"

#include <atomic>
#include <utility>

#include "base/status.h"
#include "client/resolver/decisions.h"
#include "dnn/driver.h"

namespace tunerd {

PlanChecker::PlanChecker(const Cudnn& cudnn, Target target, v1::TensorUids uids,
                         const Requirement& requirement,
                         const v1::Decision& decision)
    : KernelChecker(requirement, decision),
      cudnn_(cudnn),
      target_(std::move(target)),
      uids_(std::move(uids)) {}

PlanChecker::PlanChecker(const Graph& graph, const Requirement& requirement,
                         const v1::Decision& decision)
    : KernelChecker(requirement, decision),
      cudnn_(graph.descriptor.cudnn()),
      target_(graph.target),
      framework_builds_plans_(true),
      graphs_{{graph.compute_type, graph}} {}

absl::StatusOr<uint64_t> PlanChecker::Try(const v1::Candidate& candidate) {
  const v1::Choice& choice = candidate.choice();
  const absl::StatusOr<Graph>& graph = GraphFor(choice.compute_type());
  RETURN_IF_ERROR(graph.status());
  ASSIGN_OR_RETURN(ConfigParts parts,
                   BuildConfigParts(*graph, choice.engine()));
  Descriptor config(cudnn_, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  RETURN_IF_ERROR(Configure(parts, config));

  CheckedEngine& checked = engine_.emplace(CheckedEngine{std::move(parts)});
  UseStoredPlan(choice, checked);
  const bool worth_building =
      !framework_builds_plans_ ||
      (IsNearest(decision()) &&
       requirement().constraints.has_max_workspace_bytes()) ||
      (!any_passed() && !candidate.notes().runtime_compiled());
  if (checked.stored_plan == nullptr && worth_building) {
    ASSIGN_OR_RETURN(checked.plan, BuildPlan(target_, config));
  }
  return checked.plan ? checked.plan->workspace_bytes
                      : candidate.workspace_bytes();
}

// A framework's graph may differ from the swept one in the strides of axes of
// size 1. cuDNN guesses the layout from them, and some engines then add or drop
// a conversion, with its workspace. Only a size that differs on the swept graph
// too shows that the engine has changed.
bool PlanChecker::HasSweptWorkspace(const v1::Candidate& stored,
                                    uint64_t bytes) {
  if (bytes == stored.workspace_bytes()) return true;
  if (!framework_builds_plans_) return false;
  const v1::Choice& choice = stored.choice();
  const absl::StatusOr<Graph> swept = BuildGraph(
      cudnn_, target_, requirement().problem(), choice.compute_type());
  if (!swept.ok()) return false;
  const absl::StatusOr<ExecutionPlan> plan = BuildPlan(*swept, choice.engine());
  return plan.ok() && plan->workspace_bytes == stored.workspace_bytes();
}

// A framework cannot fall back to compiling once its plan descriptor has failed
// to load, so it gets only plans that can be expected to load. Whatever stops
// one plan from loading, such as another driver, stops them all. One success on
// a device therefore vouches for the rest.
void PlanChecker::UseStoredPlan(const v1::Choice& choice,
                                CheckedEngine& engine) const {
  const v1::Plan* stored = StoredPlan(decision(), choice);
  if (stored == nullptr) return;
  static std::atomic<uint64_t> proven_devices = 0;  // One bit for each.
  const uint64_t device = uint64_t{1} << (CurrentDevice().value_or(0) % 64);
  if (!framework_builds_plans_ || (proven_devices & device) == 0) {
    absl::StatusOr<ExecutionPlan> loaded =
        LoadPlan(cudnn_, target_, stored->json());
    if (!loaded.ok()) return;
    engine.plan = *std::move(loaded);
    proven_devices |= device;
  }
  engine.stored_plan = stored;
}

std::vector<v1::Candidate> PlanChecker::Suggestions(v1::DataType compute_type,
                                                    bool fallback) {
  std::vector<v1::Candidate> candidates;
  const absl::StatusOr<Graph>& graph = GraphFor(compute_type);
  if (!graph.ok()) return candidates;
  const auto offers = Suggest(
      *graph, fallback ? CUDNN_HEUR_MODE_FALLBACK : CUDNN_HEUR_MODE_INSTANT);
  if (!offers.ok()) return candidates;
  for (const worker::Offer& offer : *offers) {
    *candidates.emplace_back().mutable_choice() = offer.choice();
    *candidates.back().mutable_notes() = offer.notes();
  }
  return candidates;
}

const absl::StatusOr<Graph>& PlanChecker::GraphFor(v1::DataType compute_type) {
  if (!graphs_.contains(compute_type)) {
    graphs_.emplace(compute_type,
                    BuildGraph(cudnn_, target_, requirement().problem(),
                               compute_type, uids_));
  }
  return graphs_.at(compute_type);
}

}  // namespace tunerd
