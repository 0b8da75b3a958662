// PyTorch first asks the heuristic. It then asks for the FALLBACK list in two
// cases:
//
// - With cudnn.benchmark on, it asks at once, for the same graph descriptor. It
//   times every engine that it gets, so the list should be short. But it has no
//   second try, and it drops the engines on a block list of its own. So it gets
//   cuDNN's lists unless it has two different engines that are sure to run.
// - With it off, it asks for a new descriptor, after every served engine has
//   failed. It gets cuDNN's own lists, and so the kernel that it would have had
//   without tunerd.
#include "client/preload/agent/graph_query.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "client/cudnn/cudnn_device.h"
#include "client/cudnn/plan_checker.h"
#include "client/preload/agent/engine_list.h"
#include "client/preload/agent/shadow_problem.h"
#include "conv/key.h"
#include "dnn/context.h"
#include "dnn/engines.h"
#include "host/environment.h"

namespace tunerd::preload {
namespace {

// The last query that tunerd answered on this thread.
struct LastAnswer {
  std::shared_ptr<const ServedProblem> problem;  // Null if it was not answered.
  uint64_t graph_serial = 0;
  cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_INSTANT;
  Shortlist list;
};
thread_local LastAnswer last_answer;

// A framework that is given no engine raises its own error.
GraphReply EmptyReply() { return {std::make_unique<GraphAnswer>()}; }

// cuDNN's own lists for those modes. The agent sees their plans' executions.
GraphReply HeuristicsLists(
    const std::shared_ptr<const ServedProblem>& problem, const Graph& graph,
    std::initializer_list<cudnnBackendHeurMode_t> modes) {
  std::vector<Descriptor> lists;
  for (const cudnnBackendHeurMode_t mode : modes) {
    absl::StatusOr<Descriptor> list = AskHeuristic(graph, mode);
    if (list.ok()) lists.push_back(*std::move(list));
  }
  return {std::make_unique<GraphAnswer>(std::move(lists), problem),
          problem->usage};
}

// Of a fusion, even one of a single convolution, XLA keeps only a position in
// the list, so the list must stay cuDNN's. A fusion's tensors are numbered, and
// those of XLA's ordinary convolutions have letters.
bool IsXlaFusion(const HeuristicsCall& call) {
  return call.framework == Framework::kXla && call.shadow->x.uid != 'x';
}

GraphReply Serve(Resolver& resolver, const HeuristicsCall& call,
                 const v1::Problem& problem, const Graph& graph) {
  const Cudnn& cudnn = graph.descriptor.cudnn();
  cudnnHandle_t handle = graph.target.handle;
  const v1::TensorUids uids = UidsOf(*call.shadow);
  Requirement requirement = Requirement::ForProblem(cudnn, problem);
  requirement.LimitWorkspace(resolver.settings().max_workspace);
  // A rewrite, a stored plan and the count of a nearest size's executions all
  // belong to a plan, and would be missing from one that is built anew.
  const bool keeps_plans = call.framework == Framework::kKeepsPlans;
  const auto [decision, usage] = resolver.AskOne(
      CudnnDevice(cudnn, handle),
      {.problems = {problem},
       .constraints = requirement.constraints,
       .plan_uids = keeps_plans ? std::optional(uids) : std::nullopt,
       .rewrites = keeps_plans,
       .nearest = keeps_plans,
       .rebuilds_plans = !keeps_plans,
       .defers_sweeps = call.framework == Framework::kXla});
  const auto served_problem = std::make_shared<ServedProblem>(ServedProblem{
      resolver, cudnn, handle, uids, std::move(requirement), decision, usage});
  if (PrefersStoredKernels(*decision)) {
    EngineList list(served_problem, graph);
    std::vector<GraphAnswer::Served> served = list.WithRewrites();
    if (!served.empty()) {
      const ServedEngine& head = served.front().engine;
      resolver.Report(problem, *decision,
                      head.rewrite != nullptr ? head.rewrite : head.plain);
      last_answer = {served_problem, call.graph_serial, call.mode,
                     list.plain()};
      return {std::make_unique<GraphAnswer>(std::move(served)), usage};
    }
  }
  resolver.Report(problem, *decision, nullptr);
  if (resolver.FailsOnMiss(problem, *decision)) return EmptyReply();
  // A size that keeps coming back is swept, whichever kernel it runs.
  if (IsNearest(*decision)) {
    return HeuristicsLists(served_problem, graph, {call.mode});
  }
  return {nullptr, usage};
}

bool CanAllocate(uint64_t workspace_bytes) {
  if (workspace_bytes == 0) return true;
  const absl::StatusOr<CudaContext> context = CudaContext::Current();
  return context.ok() &&
         workspace_bytes <= context->FreeBytes().value_or(0) / 2;
}

// Builds the plan of one of the last answer's kernels, which so far has been
// done only for the head of the list. Empty unless it works, and its workspace
// can surely be allocated.
std::optional<ConfigParts> SureToRun(const Graph& graph,
                                     const v1::Candidate& kernel) {
  // The outcome tells the checker which workspace size to expect.
  v1::Decision outcome;
  outcome.set_outcome(last_answer.problem->decision->outcome());
  PlanChecker checker(graph, last_answer.problem->requirement, outcome);
  if (!checker.Check(kernel) || !CanAllocate(checker.workspace_bytes())) {
    return std::nullopt;
  }
  return checker.engine().parts;
}

// The best of the heuristic's suggestions that can stand in for `universal`.
std::optional<ConfigParts> SuggestStandIn(const Graph& graph,
                                          const v1::Candidate& universal) {
  Requirement requirement = last_answer.problem->requirement;
  requirement.excludes = [&](const v1::Candidate& kernel) {
    return !CanStandIn(kernel, universal) ||
           !CanAllocate(kernel.workspace_bytes());
  };
  PlanChecker checker(graph, requirement, v1::Decision::default_instance());
  if (!checker.SelectOne().ok()) return std::nullopt;
  return checker.engine().parts;
}

// What a benchmark needs beside the last answer to have two engines under every
// setting: one more, or none. Empty if tunerd cannot be sure of two.
std::optional<std::vector<GraphAnswer::Served>> CompleteLastAnswer(
    const Graph& graph) {
  const Shortlist& list = last_answer.list;
  // With an errata file the framework may drop any number of engines.
  if (list.universal == nullptr ||
      !EnvironmentValue("CUDNN_ERRATA_JSON_FILE").empty() ||
      !CanAllocate(
          std::ranges::max(list.candidates, {}, &v1::Candidate::workspace_bytes)
              ->workspace_bytes()) ||
      !SureToRun(graph, *list.universal)) {
    return std::nullopt;
  }
  std::optional<ConfigParts> parts;
  const auto works = [&](const v1::Candidate& kernel) {
    parts = SureToRun(graph, kernel);
    return parts.has_value();
  };
  std::vector<GraphAnswer::Served> more;
  if (FindStandIn(list.candidates, *list.universal, works) != nullptr) {
    return more;
  }
  const v1::Candidate* stored = FindStandIn(
      Ranked(*last_answer.problem->decision), *list.universal, works);
  if (stored == nullptr) parts = SuggestStandIn(graph, *list.universal);
  if (!parts) return std::nullopt;
  more.push_back({*parts, {last_answer.problem, stored}});
  return more;
}

GraphReply FallBack(const HeuristicsCall& call, const v1::Problem& problem,
                    const Graph& graph) {
  const ServedProblem& served = *last_answer.problem;
  if (ProblemKey(served.requirement.problem()) != ProblemKey(problem))
    return {};
  if (last_answer.graph_serial == call.graph_serial) {
    if (auto more = CompleteLastAnswer(graph)) {
      return {std::make_unique<GraphAnswer>(*std::move(more)), served.usage};
    }
  }
  served.resolver.Report(problem,
                         "heuristic (in case no stored kernel can run)");
  return HeuristicsLists(last_answer.problem, graph,
                         {last_answer.mode, call.mode});
}

}  // namespace

GraphReply AnswerGraphQuery(Resolver& resolver, const Cudnn& cudnn,
                            const HeuristicsCall& call) {
  if (IsXlaFusion(call)) return {};
  const bool strict = resolver.settings().strict;
  const bool fallback = call.mode == CUDNN_HEUR_MODE_FALLBACK;
  if (fallback) {
    if (last_answer.problem == nullptr && !strict) return {};
  } else if (call.mode == CUDNN_HEUR_MODE_INSTANT ||
             call.mode == CUDNN_HEUR_MODE_A || call.mode == CUDNN_HEUR_MODE_B) {
    last_answer = {};
  } else {
    return {};
  }
  const absl::StatusOr<v1::Problem> problem = ProblemOf(*call.shadow);
  if (!problem.ok()) return {};
  if (fallback && strict) return EmptyReply();
  const Graph graph = {Descriptor::Borrow(cudnn, call.graph),
                       {.handle = call.shadow->handle},
                       problem->dtype(),
                       problem->compute_type()};
  return fallback ? FallBack(call, *problem, graph)
                  : Serve(resolver, call, *problem, graph);
}

}  // namespace tunerd::preload
