#include "client/preload/agent/search_query.h"

#include <algorithm>
#include <bit>

#include "client/cudnn/algorithm_checker.h"
#include "client/cudnn/cudnn_device.h"
#include "client/preload/agent/shadow_problem.h"
#include "conv/problem.h"
#include "dnn/context.h"

namespace tunerd::preload {
namespace {

struct CheckedAlgorithm {
  const v1::Candidate* stored;
  uint64_t workspace_bytes;  // For the caller's size.
};
using Candidates = std::vector<CheckedAlgorithm>;

int AlignmentOf(const void* data) {
  return 1 << std::countr_zero(reinterpret_cast<uintptr_t>(data) |
                               kMaxAlignment);
}

uint64_t WorkspaceLimit(const SearchCall& call) {
  if (!call.allocates) return call.workspace_bytes;
  const absl::StatusOr<CudaContext> context = CudaContext::Current();
  return context.ok() ? context->FreeBytes().value_or(0) : 0;
}

bool IsDeterministic(const CheckedAlgorithm& algorithm) {
  return !algorithm.stored->notes().nondeterministic();
}

// A caller that is short of memory takes the first result that fits. So a
// kernel is worth listing only if it needs less workspace than every faster
// one, or is deterministic and needs less than every faster deterministic one.
Candidates WorthListing(const v1::Decision& decision, KernelChecker& checker) {
  Candidates listed;
  for (const v1::Candidate* candidate : Ranked(decision)) {
    const auto outdoes = [&](const CheckedAlgorithm& earlier) {
      return earlier.stored->workspace_bytes() <=
                 candidate->workspace_bytes() &&
             (IsDeterministic(earlier) ||
              candidate->notes().nondeterministic());
    };
    if (std::ranges::none_of(listed, outdoes) && checker.Check(*candidate)) {
      listed.push_back({candidate, checker.workspace_bytes()});
    }
  }
  return listed;
}

// Shortens the list, keeping a deterministic kernel if there is room for two.
// Empty if no kernel is deterministic.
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

SearchResult ResultOf(const CheckedAlgorithm& checked) {
  const v1::Candidate& candidate = *checked.stored;
  const v1::Algorithm& algorithm = candidate.choice().algorithm();
  return {
      .algorithm = algorithm.id(),
      .math_type = ToCudnn(algorithm.math_type()),
      .determinism = IsDeterministic(checked) ? CUDNN_DETERMINISTIC
                                              : CUDNN_NON_DETERMINISTIC,
      .milliseconds = static_cast<float>(candidate.timing().time_us() / 1e3),
      .workspace_bytes = checked.workspace_bytes};
}

}  // namespace

absl::StatusOr<std::vector<SearchResult>> AnswerSearchQuery(
    Resolver& resolver, const Cudnn& cudnn, const SearchCall& call, int most) {
  std::vector<SearchResult> results;
  const LegacyCall descriptors = {PassOf(call.pass), call.x, call.w,
                                  call.convolution, call.y};
  absl::StatusOr<Requirement> requirement =
      Requirement::Read(cudnn, descriptors, v1::API_LEGACY,
                        {AlignmentOf(call.x_data), AlignmentOf(call.w_data),
                         AlignmentOf(call.y_data)},
                        {});
  if (!requirement.ok() || !requirement->tunable.ok()) return results;
  requirement->default_math_forbids_tensor_ops = true;
  const v1::Problem& problem = requirement->problem();
  const bool f32 = problem.dtype() == v1::DATA_TYPE_F32;
  // This caller wants its data converted to f16, which tunerd never serves.
  if (f32 && requirement->math_type == v1::MATH_TYPE_ALLOW_CONVERSION)
    return results;

  requirement->LimitWorkspace(resolver.settings().max_workspace);
  // The workspace limit varies from call to call. It is applied after asking,
  // so that one cached decision serves every call. A caller of Find has chosen
  // to wait for measurements of its own size.
  const SharedDecision decision = resolver.Ask(
      CudnnDevice(cudnn, call.handle), {.problems = {problem},
                                        .constraints = requirement->constraints,
                                        .nearest = call.only_guesses})[0];
  requirement->LimitWorkspace(WorkspaceLimit(call));

  // Only for f32 data is a ranking sure to hold the best kernel without tensor
  // cores. For other data, a math type that rules out the pick leaves the call
  // to cuDNN.
  Candidates listed;
  if (PrefersStoredKernels(*decision) &&
      (f32 || requirement->AllowsMathOf(decision->pick()))) {
    AlgorithmChecker checker(cudnn, call.handle, descriptors, *requirement,
                             *decision);
    listed = CutTo(most, WorthListing(*decision, checker));
  }
  resolver.Report(problem, *decision,
                  listed.empty() ? nullptr : listed.front().stored);
  if (listed.empty() && resolver.FailsOnMiss(problem, *decision)) {
    return absl::NotFoundError("a miss in a strict job");
  }

  for (const CheckedAlgorithm& checked : listed) {
    results.push_back(ResultOf(checked));
  }
  return results;
}

}  // namespace tunerd::preload
