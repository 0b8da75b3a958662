// PyTorch first asks the heuristic. It then asks for the FALLBACK list in two
// cases:
//
// - With cudnn.benchmark on, it asks at once, for the same graph descriptor. It
//   times every engine that it gets, so the list should be empty. But it has no
//   second try, so the list is empty only if a served engine is sure to run.
// - With it off, it asks for a new descriptor, after every served engine has
//   failed. It gets cuDNN's own lists, and so the kernel that it would have had
//   without tunerd.
#include "client/preload/agent/graph_query.h"

#include <algorithm>

#include "client/cudnn/cudnn_device.h"
#include "client/cudnn/plan_checker.h"
#include "client/preload/agent/shadow_problem.h"
#include "client/preload/agent/shortlist.h"
#include "conv/key.h"
#include "dnn/context.h"
#include "dnn/engines.h"
#include "host/environment.h"

namespace tunerd::preload {
namespace {

// The last query that tunerd answered on this thread.
struct LastAnswer {
  uint64_t graph_serial = 0;
  std::string problem_key;
  cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_INSTANT;
  std::optional<v1::Candidate> universal;
  uint64_t most_workspace = 0;
};
thread_local LastAnswer last_answer;

GraphAnswer::Served ToServed(const CheckedEngine& engine, const Graph& graph,
                             const SharedDecision& decision) {
  GraphAnswer::Served served = {engine.parts};
  if (engine.stored_plan != nullptr) {
    served.plan = {&graph.descriptor.cudnn(),
                   graph.target.handle,
                   {decision, &engine.stored_plan->json()}};
  }
  return served;
}

std::unique_ptr<GraphAnswer> Serve(Resolver& resolver,
                                   const HeuristicsCall& call,
                                   const v1::Problem& problem,
                                   const Graph& graph) {
  last_answer = {};
  const Cudnn& cudnn = graph.descriptor.cudnn();
  const Requirement requirement = Requirement::ForProblem(cudnn, problem);
  const SharedDecision decision =
      resolver.Ask(CudnnDevice(cudnn, graph.target.handle),
                   {.problems = {problem},
                    .constraints = requirement.constraints,
                    .plan_uids = UidsOf(*call.shadow),
                    .sizing = SizingOf(*call.shadow)})[0];
  if (!PrefersStoredKernels(*decision)) {
    resolver.Report(problem, *decision, nullptr);
    return nullptr;
  }

  PlanChecker checker(graph, requirement, *decision);
  std::vector<GraphAnswer::Served> served;
  const Shortlist list =
      MakeShortlist(Ranked(*decision), [&](const v1::Candidate& candidate) {
        if (!checker.Check(candidate)) return false;
        served.push_back(ToServed(checker.engine(), graph, decision));
        return true;
      });
  resolver.Report(problem, *decision,
                  served.empty() ? nullptr : list.candidates.front());
  if (served.empty()) return nullptr;

  last_answer = {call.graph_serial, ProblemKey(problem), call.mode};
  if (list.universal != nullptr) last_answer.universal = *list.universal;
  last_answer.most_workspace =
      std::ranges::max(list.candidates, {}, &v1::Candidate::workspace_bytes)
          ->workspace_bytes();
  return std::make_unique<GraphAnswer>(std::move(served),
                                       std::vector<Descriptor>());
}

// Whether the framework will find a usable engine in the last answer, whatever
// its settings, and can allocate every listed workspace.
bool LastAnswerIsSureToRun(const v1::Problem& problem, const Graph& graph) {
  const std::optional<v1::Candidate>& universal = last_answer.universal;
  // With an errata file the framework drops engines, and tunerd cannot tell
  // which.
  if (!universal || !EnvironmentValue("CUDNN_ERRATA_JSON_FILE").empty()) {
    return false;
  }
  // Its plan has not been built yet, unless it heads the list.
  const Requirement requirement =
      Requirement::ForProblem(graph.descriptor.cudnn(), problem);
  if (!PlanChecker(graph, requirement, v1::Decision::default_instance())
           .Check(*universal)) {
    return false;
  }
  if (last_answer.most_workspace == 0) return true;
  const absl::StatusOr<CudaContext> context = CudaContext::Current();
  return context.ok() &&
         last_answer.most_workspace <= context->FreeBytes().value_or(0) / 2;
}

std::unique_ptr<GraphAnswer> FallBack(const Resolver& resolver,
                                      const HeuristicsCall& call,
                                      const v1::Problem& problem,
                                      const Graph& graph) {
  if (last_answer.problem_key != ProblemKey(problem)) return nullptr;
  std::vector<Descriptor> lists;
  if (last_answer.graph_serial != call.graph_serial ||
      !LastAnswerIsSureToRun(problem, graph)) {
    v1::Decision none;
    none.set_message("in case no stored kernel can run");
    resolver.Report(problem, none, nullptr);
    for (const cudnnBackendHeurMode_t mode : {last_answer.mode, call.mode}) {
      absl::StatusOr<Descriptor> list = AskHeuristic(graph, mode);
      if (list.ok()) lists.push_back(*std::move(list));
    }
  }
  return std::make_unique<GraphAnswer>(std::vector<GraphAnswer::Served>(),
                                       std::move(lists));
}

}  // namespace

std::unique_ptr<GraphAnswer> AnswerGraphQuery(Resolver& resolver,
                                              Backlog& backlog,
                                              const Cudnn& cudnn,
                                              const HeuristicsCall& call) {
  if (call.mode == CUDNN_HEUR_MODE_FALLBACK) {
    if (last_answer.problem_key.empty()) return nullptr;
  } else if (resolver.WorthAsking(SizingOf(*call.shadow))) {
    backlog.Log();
  } else {
    last_answer.problem_key.clear();
    backlog.Add(*call.shadow);
    return nullptr;
  }
  const absl::StatusOr<v1::Problem> problem = ProblemOf(*call.shadow);
  if (!problem.ok()) return nullptr;
  const Graph graph = {Descriptor::Borrow(cudnn, call.graph),
                       {.handle = call.shadow->handle},
                       problem->dtype(),
                       problem->compute_type()};
  switch (call.mode) {
    case CUDNN_HEUR_MODE_INSTANT:
    case CUDNN_HEUR_MODE_A:
    case CUDNN_HEUR_MODE_B:
      return Serve(resolver, call, *problem, graph);
    case CUDNN_HEUR_MODE_FALLBACK:
      return FallBack(resolver, call, *problem, graph);
    default:
      return nullptr;
  }
}

}  // namespace tunerd::preload
