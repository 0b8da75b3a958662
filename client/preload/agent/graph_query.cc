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
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/cudnn/cudnn_device.h"
#include "client/cudnn/plan_checker.h"
#include "client/cudnn/rewrite_checker.h"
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

// The engines to list for a decision, each tried on the framework's graph.
class ListMaker {
 public:
  ListMaker(std::shared_ptr<const ServedProblem> problem, const Graph& graph)
      : problem_(std::move(problem)),
        checker_(graph, problem_->requirement, *problem_->decision) {}

  Shortlist PlainKernels() {
    return MakeShortlist(Ranked(*problem_->decision),
                         [this](const v1::Candidate& c) { return Works(c); });
  }

  std::vector<GraphAnswer::Served> WithRewrites(const Shortlist& list) {
    const auto works = [&](const Listed& carrier) {
      const Requirement& requirement = problem_->requirement;
      if (!requirement.AcceptsRewrite(*carrier.rewrite)) return false;
      if (std::ranges::count(list.candidates, carrier.plain) > 0) return true;
      // This carrier is slower than the kernel that the job would otherwise
      // get, so it is listed only if its rewrite is known to build.
      return Works(*carrier.plain) &&
             BuildCheckedRewrite(problem_->cudnn, problem_->handle, requirement,
                                 *carrier.rewrite)
                 .ok();
    };
    std::vector<GraphAnswer::Served> served;
    for (const Listed& each : AddRewrites(*problem_->decision, list, works)) {
      const CheckedEngine& checked = *checked_.at(each.plain);
      served.push_back(
          {checked.parts,
           {problem_, each.plain, each.rewrite, checked.stored_plan}});
    }
    return served;
  }

 private:
  bool Works(const v1::Candidate& plain) {
    const auto [place, is_new] = checked_.try_emplace(&plain);
    if (is_new && checker_.Check(plain)) place->second = checker_.engine();
    return place->second.has_value();
  }

  const std::shared_ptr<const ServedProblem> problem_;
  PlanChecker checker_;
  std::map<const v1::Candidate*, std::optional<CheckedEngine>> checked_;
};

std::unique_ptr<GraphAnswer> Serve(Resolver& resolver,
                                   const HeuristicsCall& call,
                                   const v1::Problem& problem,
                                   const Graph& graph) {
  last_answer = {};
  const Cudnn& cudnn = graph.descriptor.cudnn();
  cudnnHandle_t handle = graph.target.handle;
  const v1::TensorUids uids = UidsOf(*call.shadow);
  Requirement requirement = Requirement::ForProblem(cudnn, problem);
  const SharedDecision decision = resolver.Ask(
      CudnnDevice(cudnn, handle), {.problems = {problem},
                                   .constraints = requirement.constraints,
                                   .plan_uids = uids,
                                   .rewrites = true,
                                   .sizing = SizingOf(*call.shadow)})[0];
  if (!PrefersStoredKernels(*decision)) {
    resolver.Report(problem, *decision, nullptr);
    return nullptr;
  }

  ListMaker maker(
      std::make_shared<ServedProblem>(ServedProblem{
          resolver, cudnn, handle, uids, std::move(requirement), decision}),
      graph);
  const Shortlist list = maker.PlainKernels();
  if (list.candidates.empty()) {
    resolver.Report(problem, *decision, nullptr);
    return nullptr;
  }
  std::vector<GraphAnswer::Served> served = maker.WithRewrites(list);
  const ServedEngine& head = served.front().engine;
  resolver.Report(problem, *decision,
                  head.rewrite != nullptr ? head.rewrite : head.plain);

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
