#include "client/cudnn/plan_checker.h"

#include "base/status.h"
#include "client/resolver/advice.h"
#include "dnn/engines.h"

namespace tunerd {

PlanChecker::PlanChecker(const Cudnn& cudnn, Target target, v1::TensorUids uids,
                         const Requirement& requirement,
                         const v1::Decision& decision)
    : KernelChecker(requirement),
      cudnn_(cudnn),
      target_(std::move(target)),
      uids_(std::move(uids)),
      decision_(decision) {}

absl::StatusOr<uint64_t> PlanChecker::Try(const v1::Choice& choice) {
  ASSIGN_OR_RETURN(plan_, LoadOrBuild(choice));
  return plan_->workspace_bytes;
}

std::vector<v1::Candidate> PlanChecker::Suggestions(v1::DataType compute_type,
                                                    bool last_resorts) {
  std::vector<v1::Candidate> candidates;
  const absl::StatusOr<Graph>& graph = GraphFor(compute_type);
  if (!graph.ok()) return candidates;
  const auto offers = Suggest(*graph, last_resorts ? CUDNN_HEUR_MODE_FALLBACK
                                                   : CUDNN_HEUR_MODE_INSTANT);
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

absl::StatusOr<ExecutionPlan> PlanChecker::LoadOrBuild(
    const v1::Choice& choice) {
  if (const v1::Plan* stored = StoredPlan(decision_, choice)) {
    auto loaded = LoadPlan(cudnn_, target_, stored->json());
    if (loaded.ok()) return loaded;
  }
  const absl::StatusOr<Graph>& graph = GraphFor(choice.compute_type());
  RETURN_IF_ERROR(graph.status());
  return BuildPlan(*graph, choice.engine());
}

}  // namespace tunerd
