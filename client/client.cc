// The public API. It converts the arguments, asks the Resolver for a decision,
// and has a KernelChecker select the kernel. It lets no exception out.
#include "tunerd/client.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/status.h"
#include "client/cudnn/algorithm_checker.h"
#include "client/cudnn/cudnn_device.h"
#include "client/cudnn/plan_checker.h"
#include "client/cudnn/rewrite_checker.h"
#include "client/resolver/resolver.h"
#include "conv/choice.h"
#include "conv/names.h"

namespace tunerd::client {
namespace {

ClientSettings SettingsFrom(const Options& options) {
  ClientSettings settings = ReadClientSettings();
  settings.autostart = options.start_daemon;
  if (!options.socket.empty()) settings.socket = options.socket;
  if (options.on_miss) {
    settings.on_miss = options.on_miss == OnMiss::kWait ? v1::ON_MISS_WAIT
                       : options.on_miss == OnMiss::kBackground
                           ? v1::ON_MISS_BACKGROUND
                           : v1::ON_MISS_SKIP;
  }
  if (const std::optional<double> seconds = options.max_wait_seconds) {
    // A caller that computes the time left may arrive at less than none.
    settings.max_wait = absl::Seconds(*seconds > 0 ? *seconds : 0);
  }
  return settings;
}

v1::Constraints ToWire(const Constraints& constraints) {
  v1::Constraints wire;
  if (constraints.max_workspace_bytes != Constraints().max_workspace_bytes) {
    wire.set_max_workspace_bytes(constraints.max_workspace_bytes);
  }
  wire.set_deterministic(constraints.deterministic);
  wire.set_no_tf32(constraints.no_tf32);
  wire.set_allow_f32_compute(constraints.allow_f32_compute);
  return wire;
}

LegacyCall CallOf(const Convolution& c) {
  const v1::Pass pass = c.pass == Pass::kForward        ? v1::PASS_FWD
                        : c.pass == Pass::kBackwardData ? v1::PASS_DGRAD
                        : c.pass == Pass::kBackwardFilter
                            ? v1::PASS_WGRAD
                            : v1::PASS_UNSPECIFIED;
  return {pass, c.x, c.w, c.convolution, c.y};
}

absl::StatusOr<Requirement> RequirementOf(cudnnHandle_t handle,
                                          const Convolution& c, v1::Api api,
                                          const Constraints& constraints,
                                          const ClientSettings& settings) {
  ASSIGN_OR_RETURN(const Cudnn* cudnn, ProcessCudnn());
  const LegacyCall call = CallOf(c);
  if (handle == nullptr) return absl::InvalidArgumentError("handle: is null");
  if (call.pass == v1::PASS_UNSPECIFIED) {
    return absl::InvalidArgumentError("pass: is none of Pass's values");
  }
  ASSIGN_OR_RETURN(
      Requirement requirement,
      Requirement::Read(*cudnn, call, api,
                        {c.x_alignment, c.w_alignment, c.y_alignment},
                        ToWire(constraints)));
  requirement.LimitWorkspace(settings.max_workspace);
  return requirement;
}

void SetError(const absl::Status& error, Answer& answer) {
  answer.status = absl::IsInvalidArgument(error) ? CUDNN_STATUS_BAD_PARAM
                  : absl::IsUnimplemented(error) ? CUDNN_STATUS_NOT_SUPPORTED
                                                 : CUDNN_STATUS_NOT_INITIALIZED;
  answer.reason = std::string(error.message());
}

// Builds the best rewrite that replaces the selected stored kernel, if there is
// one, and makes it the selection.
std::optional<rewrite::Executor> TakeRewrite(
    cudnnHandle_t handle, const Requirement& requirement,
    const v1::Decision& decision, KernelChecker::Selection& selection) {
  if (selection.stored == nullptr) return std::nullopt;
  for (const v1::Candidate* candidate : RankedRewrites(decision)) {
    if (!Replaces(decision, *candidate, *selection.stored)) continue;
    absl::StatusOr<rewrite::Executor> executor = BuildCheckedRewrite(
        **ProcessCudnn(), handle, requirement, decision, *candidate);
    if (!executor.ok()) continue;
    selection = {*candidate, candidate};
    return *std::move(executor);
  }
  return std::nullopt;
}

// Indexed by Source.
constexpr std::array kOutcomes = {v1::OUTCOME_HIT, v1::OUTCOME_SWEPT,
                                  v1::OUTCOME_PINNED, v1::OUTCOME_MISS};

Source SourceOf(v1::Outcome outcome) {
  const auto* found = std::ranges::find(kOutcomes, outcome);
  return found != kOutcomes.end()
             ? static_cast<Source>(found - kOutcomes.begin())
             : Source::kCache;
}

}  // namespace

struct Plan::Impl {
  ExecutionPlan plan;
  v1::TensorUids uids;
  std::optional<rewrite::Executor> rewrite;
};

struct Client::Impl {
  explicit Impl(const Options& options) : resolver(SettingsFrom(options)) {}

  // Fills in the fields of `answer` that both APIs share, for `selection` or
  // its error. Returns whether there is a kernel.
  bool Fill(const absl::StatusOr<KernelChecker::Selection>& selection,
            const Requirement& requirement, const v1::Decision& decision,
            Answer& answer) const {
    if (!selection.ok()) {
      SetError(
          requirement.tunable.ok() ? selection.status() : requirement.tunable,
          answer);
      return false;
    }
    const v1::Choice& choice = selection->candidate.choice();
    const AnswerSource source = ExplainSource(decision, selection->stored);
    answer.source = SourceOf(source.outcome);
    answer.reason = source.reason;
    answer.name = FormatChoice(requirement.problem().pass(), choice);
    answer.compute_type = requirement.CudnnComputeType(choice.compute_type());
    answer.workspace_bytes = selection->candidate.workspace_bytes();
    resolver.Report(requirement.problem(), decision, selection->stored);
    answer.status = CUDNN_STATUS_SUCCESS;
    return true;
  }

  std::vector<AlgorithmChoice> ChooseAlgorithms(
      cudnnHandle_t handle, const std::vector<Convolution>& network,
      const Constraints& constraints) {
    std::vector<absl::StatusOr<Requirement>> requirements;
    Query query;
    for (const Convolution& convolution : network) {
      const auto& requirement = requirements.emplace_back(
          RequirementOf(handle, convolution, v1::API_LEGACY, constraints,
                        resolver.settings()));
      if (!requirement.ok() || !requirement->tunable.ok()) continue;
      query.problems.push_back(requirement->problem());
      query.constraints = requirement->constraints;
    }
    std::vector<SharedDecision> decisions;
    if (!query.problems.empty()) {
      decisions = resolver.Ask(CudnnDevice(**ProcessCudnn(), handle), query);
    }

    std::vector<AlgorithmChoice> choices(network.size());
    auto next = decisions.begin();
    for (size_t i = 0; i < network.size(); ++i) {
      if (!requirements[i].ok()) {
        SetError(requirements[i].status(), choices[i]);
        continue;
      }
      const Requirement& requirement = *requirements[i];
      v1::Decision untuned;
      untuned.set_message(absl::StrCat("tunerd does not tune this: ",
                                       requirement.tunable.message()));
      const v1::Decision& decision =
          requirement.tunable.ok() ? **next++ : untuned;
      AlgorithmChecker checker(**ProcessCudnn(), handle, CallOf(network[i]),
                               requirement, decision);
      const auto selection = checker.SelectOne();
      if (Fill(selection, requirement, decision, choices[i])) {
        const v1::Algorithm& chosen = selection->candidate.choice().algorithm();
        choices[i].algorithm = chosen.id();
        choices[i].math_type = ToCudnn(chosen.math_type());
      }
    }
    return choices;
  }

  absl::Status BuildPlan(cudnnHandle_t handle, const Convolution& convolution,
                         const Constraints& constraints, const TensorUids& ids,
                         bool rewrites, Plan& plan) {
    ASSIGN_OR_RETURN(const Requirement requirement,
                     RequirementOf(handle, convolution, v1::API_GRAPH,
                                   constraints, resolver.settings()));
    RETURN_IF_ERROR(requirement.tunable);
    if (ids.x == ids.w || ids.x == ids.y || ids.w == ids.y) {
      return absl::InvalidArgumentError("uids: must all differ");
    }
    v1::TensorUids uids;
    uids.set_x(ids.x);
    uids.set_w(ids.w);
    uids.set_y(ids.y);

    const Cudnn& cudnn = **ProcessCudnn();
    const SharedDecision decision = resolver.Ask(
        CudnnDevice(cudnn, handle), {.problems = {requirement.problem()},
                                     .constraints = requirement.constraints,
                                     .plan_uids = uids,
                                     .rewrites = rewrites,
                                     .rebuilds_plans = true})[0];
    PlanChecker checker(cudnn, {.handle = handle}, uids, requirement,
                        *decision);
    absl::StatusOr<KernelChecker::Selection> selection = checker.SelectOne();
    std::optional<rewrite::Executor> executor;
    if (selection.ok()) {
      executor = TakeRewrite(handle, requirement, *decision, *selection);
    }
    if (Fill(selection, requirement, *decision, plan)) {
      const ExecutionPlan& plain = *checker.engine().plan;
      plan.workspace_bytes =
          std::max<size_t>(plan.workspace_bytes, plain.workspace_bytes);
      plan.impl_ = std::make_shared<Plan::Impl>(
          Plan::Impl{plain, uids, std::move(executor)});
    }
    return absl::OkStatus();
  }

  Plan PlanOrError(cudnnHandle_t handle, const Convolution& convolution,
                   const Constraints& constraints, const TensorUids& ids,
                   bool rewrites) {
    Plan plan;
    const absl::Status built =
        BuildPlan(handle, convolution, constraints, ids, rewrites, plan);
    if (!built.ok()) SetError(built, plan);
    return plan;
  }

  Resolver resolver;
};

const char* SourceName(Source source) noexcept {
  return tunerd::SourceName(
      kOutcomes[static_cast<size_t>(source) % kOutcomes.size()]);
}

// The only exception that the functions below can meet is std::bad_alloc. They
// then return a default answer, whose status is an error.

cudnnStatus_t AlgorithmChoice::ApplyTo(
    cudnnConvolutionDescriptor_t convolution) const noexcept {
  // Only a choice that a Client has made is ok, so cuDNN has been loaded.
  if (!ok()) return status;
  return CopyConvolution(**ProcessCudnn(), convolution, compute_type, math_type,
                         convolution);
}

cudnnBackendDescriptor_t Plan::get() const noexcept {
  return impl_ != nullptr ? impl_->plan.descriptor.get() : nullptr;
}

bool Plan::is_rewrite() const noexcept {
  return impl_ != nullptr && impl_->rewrite.has_value();
}

cudnnStatus_t Plan::Execute(cudnnHandle_t handle, const void* x, const void* w,
                            const void* y, void* workspace) const noexcept try {
  if (impl_ == nullptr) return CUDNN_STATUS_BAD_PARAM;
  const Buffers buffers = {const_cast<void*>(x), const_cast<void*>(w),
                           const_cast<void*>(y), workspace, workspace_bytes};
  if (impl_->rewrite && ExecuteRewrite(*impl_->rewrite, handle, buffers).ok()) {
    return CUDNN_STATUS_SUCCESS;
  }
  const absl::Status executed =
      tunerd::Execute(impl_->plan, handle, buffers, impl_->uids);
  if (executed.ok()) return CUDNN_STATUS_SUCCESS;
  return absl::IsUnimplemented(executed) ? CUDNN_STATUS_BAD_PARAM
                                         : CUDNN_STATUS_EXECUTION_FAILED;
} catch (...) {
  return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
}

Client::Client(const Options& options) noexcept {
  try {
    impl_ = std::make_unique<Impl>(options);
  } catch (...) {
    impl_ = nullptr;
  }
}

Client::~Client() {
  // One of the parent's threads may have been in the middle of changing it.
  if (Resolver::InForkedChild()) std::ignore = impl_.release();
}

AlgorithmChoice Client::ChooseAlgorithm(cudnnHandle_t handle,
                                        const Convolution& convolution,
                                        const Constraints& constraints) noexcept
    try {
  if (impl_ == nullptr) return {};
  return impl_->ChooseAlgorithms(handle, {convolution}, constraints)[0];
} catch (...) {
  return {};
}

NetworkChoice Client::ChooseAlgorithms(cudnnHandle_t handle,
                                       const std::vector<Convolution>& network,
                                       const Constraints& constraints) noexcept
    try {
  if (impl_ == nullptr) return {};
  NetworkChoice all = {CUDNN_STATUS_SUCCESS,
                       impl_->ChooseAlgorithms(handle, network, constraints)};
  for (const AlgorithmChoice& choice : all.choices) {
    if (all.ok()) all.status = choice.status;
    all.workspace_bytes = std::max(all.workspace_bytes, choice.workspace_bytes);
  }
  return all;
} catch (...) {
  return {};
}

Plan Client::BuildPlan(cudnnHandle_t handle, const Convolution& convolution,
                       const Constraints& constraints,
                       const TensorUids& uids) noexcept try {
  if (impl_ == nullptr) return {};
  return impl_->PlanOrError(handle, convolution, constraints, uids,
                            /*rewrites=*/false);
} catch (...) {
  return {};
}

Plan Client::BuildFastestPlan(cudnnHandle_t handle,
                              const Convolution& convolution,
                              const Constraints& constraints,
                              const TensorUids& uids) noexcept try {
  if (impl_ == nullptr) return {};
  return impl_->PlanOrError(handle, convolution, constraints, uids,
                            /*rewrites=*/true);
} catch (...) {
  return {};
}

}  // namespace tunerd::client
