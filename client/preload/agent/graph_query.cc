// PyTorch asks the heuristic, and then for the FALLBACK list in two cases:
//
// - With cudnn.benchmark on, at once and for the same graph descriptor. It will
//   time all that it gets and has no second try, so the list should be empty,
//   but only where tunerd's own results are sure to run.
// - With it off, for a new descriptor, after every result has failed. It then
//   gets all of cuDNN's own, and so the kernel that it would have had.
#include "client/preload/agent/graph_query.h"

#include <algorithm>
#include <atomic>

#include "base/status.h"
#include "client/cudnn/cudnn_device.h"
#include "client/preload/agent/noted_problem.h"
#include "client/preload/agent/shortlist.h"
#include "conv/key.h"
#include "dnn/context.h"
#include "dnn/driver.h"
#include "dnn/engines.h"
#include "dnn/plan.h"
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

// A plan descriptor that has failed to load cannot be told to compile instead,
// and loading twice would double the cost. What fails one plan, such as another
// driver, fails them all: so they are tried until one has loaded on the device.
bool Loads(const Graph& graph, const v1::Plan& stored) {
  static std::atomic<uint64_t> proven_devices = 0;
  const uint64_t device = uint64_t{1} << (CurrentDevice().value_or(0) % 64);
  if ((proven_devices & device) != 0) return true;
  if (!LoadPlan(graph.descriptor.cudnn(), graph.target, stored.json()).ok()) {
    return false;
  }
  proven_devices |= device;
  return true;
}

// cuDNN checks a configuration against the graph. Building its plan, which the
// caller will do again, is spent only on the one that heads the list.
absl::StatusOr<GraphAnswer::Served> TryOnGraph(const Graph& graph,
                                               const Advice& decision,
                                               const v1::Candidate& candidate,
                                               bool first) {
  const Cudnn& cudnn = graph.descriptor.cudnn();
  ASSIGN_OR_RETURN(ConfigParts parts,
                   BuildConfigParts(graph, candidate.choice().engine()));
  Descriptor config(cudnn, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  RETURN_IF_ERROR(Configure(parts, config));
  GraphAnswer::Served served = {std::move(parts)};
  if (const v1::Plan* stored = StoredPlan(*decision, candidate.choice());
      stored != nullptr && Loads(graph, *stored)) {
    served.plan = {&cudnn, graph.target.handle, {decision, &stored->json()}};
  } else if (first && !candidate.notes().runtime_compiled()) {
    RETURN_IF_ERROR(BuildPlan(graph.target, config).status());
  }
  return served;
}

std::unique_ptr<GraphAnswer> Serve(Resolver& resolver,
                                   const HeuristicsCall& call,
                                   const v1::Problem& problem,
                                   const Graph& graph) {
  last_answer = {};
  Query query = {.problems = {problem},
                 .plan_uids = UidsOf(*call.noted),
                 .sizing = SizingOf(*call.noted)};
  query.constraints.set_no_tf32(Tf32IsOverridden());
  const Advice decision = resolver.Ask(
      CudnnDevice(graph.descriptor.cudnn(), graph.target.handle), query)[0];
  if (!decision->has_pick() || decision->prefer_heuristic()) {
    resolver.Report(problem, *decision, nullptr);
    return nullptr;
  }

  std::vector<GraphAnswer::Served> served;
  const Shortlist list =
      MakeShortlist(Ranked(*decision), [&](const v1::Candidate& candidate) {
        const bool substitute =
            served.empty() && &candidate != &decision->pick();
        if (substitute && IsBehindHeuristic(*decision, candidate)) return false;
        auto tried = TryOnGraph(graph, decision, candidate, served.empty());
        if (!tried.ok()) return false;
        served.push_back(*std::move(tried));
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

bool LastAnswerIsSureToRun(const Graph& graph) {
  const std::optional<v1::Candidate>& universal = last_answer.universal;
  // That file has the framework drop engines that the shim knows nothing of.
  if (!universal || !EnvironmentValue("CUDNN_ERRATA_JSON_FILE").empty()) {
    return false;
  }
  if (!universal->notes().runtime_compiled() &&
      !BuildPlan(graph, universal->choice().engine()).ok()) {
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
      !LastAnswerIsSureToRun(graph)) {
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
  } else if (resolver.WorthAsking(SizingOf(*call.noted))) {
    backlog.Log();
  } else {
    last_answer.problem_key.clear();
    backlog.Add(*call.noted);
    return nullptr;
  }
  const absl::StatusOr<v1::Problem> problem = ProblemOf(*call.noted);
  if (!problem.ok()) return nullptr;
  const Graph graph = {Descriptor::Borrow(cudnn, call.graph),
                       {.handle = call.noted->handle},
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
