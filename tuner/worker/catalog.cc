#include "tuner/worker/catalog.h"

#include <map>

#include "base/status.h"
#include "conv/choice.h"
#include "dnn/algorithms.h"
#include "dnn/engines.h"
#include "dnn/plan.h"
#include "rewrite/gpu/executor.h"
#include "tuner/worker/compile_ahead.h"

namespace tunerd {
namespace {

absl::Status NoSuchList() {
  return absl::UnimplementedError("this API has no such list");
}

absl::StatusOr<std::vector<worker::Offer>> ListEngines(
    const Graph& graph, worker::List::Source source) {
  switch (source) {
    case worker::List::SOURCE_HEURISTIC:
      return Suggest(graph, CUDNN_HEUR_MODE_INSTANT);
    case worker::List::SOURCE_HEURISTIC_B:
      return Suggest(graph, CUDNN_HEUR_MODE_B);
    case worker::List::SOURCE_FALLBACK:
      return Suggest(graph, CUDNN_HEUR_MODE_FALLBACK);
    case worker::List::SOURCE_ENGINES:
      return ListKernels(graph);
    default:
      return NoSuchList();
  }
}

class GraphCatalog : public Catalog {
 public:
  GraphCatalog(const Cudnn& cudnn, cudnnHandle_t handle, v1::Problem problem)
      : cudnn_(cudnn), handle_(handle), problem_(std::move(problem)) {}

  absl::StatusOr<std::vector<worker::Offer>> List(
      const worker::List& list, const Provide& /*provide*/) override {
    if (list.has_recipe()) return ListRewrites(list);
    ASSIGN_OR_RETURN(const Graph* graph, GraphFor(list.compute_type()));
    return ListEngines(*graph, list.source());
  }

  absl::StatusOr<Kernel> Build(const v1::Choice& choice) override {
    if (IsRewrite(choice)) return BuildRewrite(choice);
    ASSIGN_OR_RETURN(const Graph* graph, GraphFor(choice.compute_type()));
    Descriptor config(cudnn_, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    RETURN_IF_ERROR(Configure(*graph, choice.engine(), config));
    ASSIGN_OR_RETURN(const v1::Notes notes, ReadNotes(*graph, config));
    std::optional<std::string> json;
    if (notes.runtime_compiled()) {
      Compiler().StartGradients(problem_);
      json = Compiler().Find(problem_, choice);
    }
    absl::StatusOr<ExecutionPlan> plan;
    if (json) plan = LoadPlan(cudnn_, graph->target, *json);
    if (!plan.ok()) {
      json.reset();
      plan = BuildPlan(graph->target, config);
    }
    RETURN_IF_ERROR(plan.status());
    return Kernel{plan->workspace_bytes, notes,
                  [plan = *plan, handle = handle_](const Buffers& buffers) {
                    return Execute(plan, handle, buffers);
                  },
                  [plan = *plan, json]() -> absl::StatusOr<std::string> {
                    return json ? *json : SerializePlan(plan);
                  }};
  }

 private:
  // It outlives the problem. A process has only one cuDNN and one GPU.
  CompileAhead& Compiler() const {
    static auto& compiler =
        *new CompileAhead([&cudnn = cudnn_](const v1::Problem& problem) {
          return CompileHeuristicPick(cudnn, problem);
        });
    return compiler;
  }

  absl::StatusOr<std::vector<worker::Offer>> ListRewrites(
      const worker::List& list) {
    ASSIGN_OR_RETURN(
        const Graph inner,
        rewrite::BuildInnerGraph(cudnn_, {.handle = handle_}, problem_,
                                 list.recipe(), list.compute_type()));
    ASSIGN_OR_RETURN(std::vector<worker::Offer> offers,
                     ListEngines(inner, list.source()));
    for (worker::Offer& offer : offers) {
      *offer.mutable_choice() = RewriteOf(list.recipe(), offer.choice());
    }
    return offers;
  }

  absl::StatusOr<Kernel> BuildRewrite(const v1::Choice& choice) {
    ASSIGN_OR_RETURN(const rewrite::Executor executor,
                     rewrite::Executor::Build(cudnn_, {.handle = handle_},
                                              problem_, choice));
    return Kernel{executor.workspace_bytes(), executor.notes(),
                  [executor, handle = handle_](const Buffers& buffers) {
                    return executor.Execute(handle, buffers);
                  }};
  }

  absl::StatusOr<const Graph*> GraphFor(v1::DataType compute_type) {
    auto it = graphs_.find(compute_type);
    if (it == graphs_.end()) {
      ASSIGN_OR_RETURN(Graph graph, BuildGraph(cudnn_, {.handle = handle_},
                                               problem_, compute_type));
      it = graphs_.emplace(compute_type, std::move(graph)).first;
    }
    return &it->second;
  }

  const Cudnn& cudnn_;
  cudnnHandle_t handle_;
  const v1::Problem problem_;
  std::map<v1::DataType, Graph> graphs_;
};

class LegacyCatalog : public Catalog {
 public:
  LegacyCatalog(const Cudnn& cudnn, cudnnHandle_t handle, v1::Problem problem)
      : cudnn_(cudnn), handle_(handle), problem_(std::move(problem)) {}

  absl::StatusOr<std::vector<worker::Offer>> List(
      const worker::List& list, const Provide& provide) override {
    ASSIGN_OR_RETURN(const std::vector<v1::Algorithm> algorithms,
                     ListAlgorithms(list, provide));
    std::vector<worker::Offer> offers;
    for (const v1::Algorithm& algorithm : algorithms) {
      worker::Offer& offer = offers.emplace_back();
      *offer.mutable_choice()->mutable_algorithm() = algorithm;
      offer.mutable_choice()->set_compute_type(list.compute_type());
      *offer.mutable_notes() =
          AlgorithmNotes(problem_.pass(), problem_.dtype(), algorithm);
    }
    return offers;
  }

  absl::StatusOr<Kernel> Build(const v1::Choice& choice) override {
    const v1::Algorithm& algorithm = choice.algorithm();
    ASSIGN_OR_RETURN(
        const LegacyDescriptors descriptors,
        LegacyDescriptors::Create(cudnn_, problem_, choice.compute_type(),
                                  algorithm.math_type()));
    ASSIGN_OR_RETURN(
        const uint64_t bytes,
        WorkspaceBytes(cudnn_, handle_, descriptors.call(), algorithm.id()));
    return Kernel{bytes,
                  AlgorithmNotes(problem_.pass(), problem_.dtype(), algorithm),
                  [&cudnn = cudnn_, handle = handle_, descriptors,
                   dtype = problem_.dtype(),
                   id = algorithm.id()](const Buffers& buffers) {
                    return RunAlgorithm(cudnn, handle, descriptors.call(),
                                        dtype, id, buffers);
                  }};
  }

 private:
  absl::StatusOr<std::vector<v1::Algorithm>> ListAlgorithms(
      const worker::List& list, const Provide& provide) {
    const v1::MathType math_type =
        list.fma() ? v1::MATH_TYPE_FMA : WidestMathType(problem_.dtype());
    ASSIGN_OR_RETURN(const LegacyDescriptors descriptors,
                     LegacyDescriptors::Create(cudnn_, problem_,
                                               list.compute_type(), math_type));
    if (list.source() == worker::List::SOURCE_HEURISTIC) {
      return SuggestAlgorithms(cudnn_, handle_, descriptors.call());
    }

    std::vector<v1::Algorithm> accepted;
    std::vector<uint64_t> sizes;
    for (int id = 0; id < AlgorithmCount(problem_.pass()); ++id) {
      const absl::StatusOr<uint64_t> bytes =
          WorkspaceBytes(cudnn_, handle_, descriptors.call(), id);
      if (!bytes.ok()) continue;
      sizes.push_back(*bytes);
      accepted.emplace_back().set_id(id);
      accepted.back().set_math_type(math_type);
    }
    if (list.source() == worker::List::SOURCE_FALLBACK) return accepted;
    if (list.source() != worker::List::SOURCE_FIND) return NoSuchList();
    ASSIGN_OR_RETURN(const Buffers buffers, provide(sizes));
    return FindAlgorithms(cudnn_, handle_, descriptors.call(), buffers);
  }

  const Cudnn& cudnn_;
  cudnnHandle_t handle_;
  const v1::Problem problem_;
};

}  // namespace

std::unique_ptr<Catalog> Catalog::Create(const Cudnn& cudnn,
                                         cudnnHandle_t handle,
                                         const v1::Problem& problem) {
  if (problem.api() == v1::API_LEGACY) {
    return std::make_unique<LegacyCatalog>(cudnn, handle, problem);
  }
  return std::make_unique<GraphCatalog>(cudnn, handle, problem);
}

}  // namespace tunerd
