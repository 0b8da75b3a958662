#include "client/preload/agent/search_query.h"

#include <algorithm>
#include <bit>

#include "client/cudnn/algorithm_checker.h"
#include "client/cudnn/cudnn_device.h"
#include "client/preload/agent/noted_problem.h"
#include "conv/problem.h"
#include "dnn/context.h"

namespace tunerd::preload {
namespace {

using Candidates = std::vector<const v1::Candidate*>;

int AlignmentOf(const void* data) {
  return 1 << std::countr_zero(reinterpret_cast<uintptr_t>(data) |
                               kMaxAlignment);
}

uint64_t WorkspaceLimit(const SearchCall& call) {
  if (!call.allocates) return call.workspace_bytes;
  const absl::StatusOr<CudaContext> context = CudaContext::Current();
  return context.ok() ? context->FreeBytes().value_or(0) : 0;
}

// Whether the descriptor's math type admits a kernel's.
bool MathAdmits(const Requirement& requirement, const v1::Candidate& kernel) {
  const v1::MathType its = kernel.choice().algorithm().math_type();
  if (requirement.math_type == v1::MATH_TYPE_FMA) {
    return its == v1::MATH_TYPE_FMA;
  }
  return requirement.math_type != v1::MATH_TYPE_DEFAULT ||
         ElementBytes(requirement.problem().dtype()) > 2 ||
         its != v1::MATH_TYPE_TENSOR_OP;
}

bool IsDeterministic(const v1::Candidate* candidate) {
  return !candidate->notes().nondeterministic();
}

// Those that a caller could want: one with a limit of its own, or out of
// memory, takes the first that fits.
Candidates WorthListing(const v1::Decision& decision,
                        const Requirement& requirement, KernelChecker& trial) {
  Candidates listed;
  for (const v1::Candidate* candidate : Ranked(decision)) {
    const auto outdoes = [&](const v1::Candidate* earlier) {
      return earlier->workspace_bytes() <= candidate->workspace_bytes() &&
             (IsDeterministic(earlier) || !IsDeterministic(candidate));
    };
    if (MathAdmits(requirement, *candidate) &&
        std::ranges::none_of(listed, outdoes) &&
        trial.Confirms(decision, *candidate)) {
      listed.push_back(candidate);
    }
  }
  return listed;
}

Candidates CutTo(size_t most, Candidates listed) {
  const auto deterministic = std::ranges::find_if(listed, IsDeterministic);
  if (deterministic == listed.end()) return {};
  if (listed.size() <= most) return listed;
  if (most > 1 && deterministic >= listed.begin() + most) {
    listed[most - 1] = *deterministic;
  }
  listed.resize(most);
  return listed;
}

SearchResult ResultOf(const v1::Candidate& candidate) {
  const v1::Algorithm& algorithm = candidate.choice().algorithm();
  return {
      .algorithm = algorithm.id(),
      .math_type = ToCudnn(algorithm.math_type()),
      .determinism = IsDeterministic(&candidate) ? CUDNN_DETERMINISTIC
                                                 : CUDNN_NON_DETERMINISTIC,
      .milliseconds = static_cast<float>(candidate.timing().time_us() / 1e3),
      .workspace_bytes = candidate.workspace_bytes()};
}

}  // namespace

std::vector<SearchResult> AnswerSearchQuery(Resolver& resolver,
                                            const Cudnn& cudnn,
                                            const SearchCall& call, int most) {
  const LegacyCall descriptors = {PassOf(call.pass), call.x, call.w,
                                  call.convolution, call.y};
  absl::StatusOr<Requirement> requirement =
      Requirement::Read(cudnn, descriptors, v1::API_LEGACY,
                        {AlignmentOf(call.x_data), AlignmentOf(call.w_data),
                         AlignmentOf(call.y_data)},
                        {});
  if (!requirement.ok() || !requirement->tunable.ok()) return {};
  const v1::Problem& problem = requirement->problem();
  const bool f32 = problem.dtype() == v1::DATA_TYPE_F32;
  // This caller wants its data converted to f16, which tunerd never serves.
  if (f32 && requirement->math_type == v1::MATH_TYPE_ALLOW_CONVERSION)
    return {};

  const Sizing sizing = tunerd::SizingOf(problem);
  if (!resolver.WorthAsking(sizing)) {
    resolver.LogUnasked(problem);
    return {};
  }
  // The workspace varies from call to call, so it stays out of the question.
  const Advice decision = resolver.Ask(CudnnDevice(cudnn, call.handle),
                                       {.problems = {problem},
                                        .constraints = requirement->constraints,
                                        .sizing = sizing})[0];
  requirement->constraints.set_max_workspace_bytes(WorkspaceLimit(call));

  // A ranking holds the best kernel without tensor cores for f32 data alone.
  Candidates listed;
  if (decision->has_pick() && !decision->prefer_heuristic() &&
      (f32 || MathAdmits(*requirement, decision->pick()))) {
    AlgorithmChecker trial(cudnn, call.handle, descriptors, *requirement);
    listed = CutTo(most, WorthListing(*decision, *requirement, trial));
  }
  resolver.Report(problem, *decision,
                  listed.empty() ? nullptr : listed.front());

  std::vector<SearchResult> results;
  for (const v1::Candidate* candidate : listed) {
    results.push_back(ResultOf(*candidate));
  }
  return results;
}

}  // namespace tunerd::preload
