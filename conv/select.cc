#include "conv/select.h"

#include <algorithm>
#include <string>

#include "conv/choice.h"

namespace tunerd {
namespace {

struct BuiltInDenial {
  bool HoldsOn(int gpu) const {
    return compute_capability == 0 || compute_capability == gpu;
  }

  int compute_capability;  // 0: any.
  v1::Denial denial;
};

// 0 stands for any number of axes, and for an open end of the cuDNN versions.
v1::Denial DenyEngine(v1::Pass pass, int engine, int spatial_dims,
                      int min_cudnn, int max_cudnn, const char* fault) {
  v1::Denial denial;
  denial.set_api(v1::API_GRAPH);
  denial.set_pass(pass);
  denial.set_kernel(engine);
  denial.set_spatial_dims(spatial_dims);
  denial.set_min_cudnn(min_cudnn);
  denial.set_max_cudnn(max_cudnn);
  denial.set_reason(std::string(fault) + "; PyTorch blocks it too");
  denial.set_built_in(true);
  return denial;
}

const std::vector<BuiltInDenial>& AllBuiltInDenials() {
  constexpr char kWrong[] = "gives wrong results";
  constexpr char kCrashes[] = "makes illegal memory accesses on sm_120";
  constexpr char kUnsteady[] = "is not deterministic on sm_86";
  static const auto& all = *new std::vector<BuiltInDenial>{
      {0, DenyEngine(v1::PASS_DGRAD, 23, 3, 0, 0, kWrong)},
      {0, DenyEngine(v1::PASS_FWD, 23, 3, 90800, 91499, kWrong)},
      {120, DenyEngine(v1::PASS_FWD, 58, 0, 92300, 0, kCrashes)},
      {120, DenyEngine(v1::PASS_DGRAD, 63, 0, 92300, 0, kCrashes)},
      {120, DenyEngine(v1::PASS_WGRAD, 63, 0, 92300, 0, kCrashes)},
      {86, DenyEngine(v1::PASS_FWD, 5, 0, 92301, 92399, kUnsteady)}};
  return all;
}

// Whether the scope of `denial` holds what cuDNN is asked to run for `choice`.
bool AppliesToKernel(const v1::Denial& denial, const v1::Key& key,
                     const v1::Choice& choice) {
  const v1::Problem& problem = key.problem();
  const int cudnn = key.cudnn().version();
  return denial.api() == problem.api() &&
         denial.pass() == KernelPass(problem, choice) &&
         (denial.spatial_dims() == 0 ||
          denial.spatial_dims() == KernelSpatialDims(problem, choice)) &&
         cudnn >= denial.min_cudnn() &&
         (denial.max_cudnn() == 0 || cudnn <= denial.max_cudnn());
}

std::vector<const v1::Candidate*> Usable(
    const v1::Key& key,
    const google::protobuf::RepeatedPtrField<v1::Candidate>& candidates,
    const v1::Constraints& constraints, absl::Span<const v1::Denial> denials) {
  std::vector<const v1::Candidate*> usable;
  for (const v1::Candidate& candidate : candidates) {
    if (Fits(key.problem(), candidate, constraints) &&
        FindDenial(key, candidate.choice(), denials) == nullptr) {
      usable.push_back(&candidate);
    }
  }
  return usable;
}

}  // namespace

bool Fits(const v1::Problem& problem, const v1::Candidate& candidate,
          const v1::Constraints& constraints) {
  const v1::Notes& notes = candidate.notes();
  if (constraints.has_max_workspace_bytes() &&
      candidate.workspace_bytes() > constraints.max_workspace_bytes()) {
    return false;
  }
  if (constraints.deterministic() && notes.nondeterministic()) return false;
  if (constraints.no_tf32() && notes.tf32()) return false;
  return constraints.allow_f32_compute() ||
         candidate.choice().compute_type() == problem.compute_type();
}

bool Covers(const v1::Problem& problem, const v1::Candidate& a,
            const v1::Candidate& b) {
  return a.workspace_bytes() <= b.workspace_bytes() &&
         (!a.notes().nondeterministic() || b.notes().nondeterministic()) &&
         (!a.notes().tf32() || b.notes().tf32()) &&
         (a.choice().compute_type() == problem.compute_type() ||
          b.choice().compute_type() != problem.compute_type());
}

std::vector<v1::Denial> BuiltInDenials(int compute_capability) {
  std::vector<v1::Denial> denials;
  for (const BuiltInDenial& each : AllBuiltInDenials()) {
    if (each.HoldsOn(compute_capability)) denials.push_back(each.denial);
  }
  return denials;
}

absl::Status CheckDenial(const v1::Denial& denial) {
  const int dims = denial.spatial_dims();
  const struct {
    bool holds;
    const char* message;
  } rules[] = {
      {denial.api() != v1::API_UNSPECIFIED && v1::Api_IsValid(denial.api()),
       "api: must be graph or legacy"},
      {denial.pass() != v1::PASS_UNSPECIFIED && v1::Pass_IsValid(denial.pass()),
       "pass: must be fwd, dgrad or wgrad"},
      {denial.kernel() >= 0, "kernel: must not be negative"},
      {dims == 0 || dims == 2 || dims == 3, "spatial_dims: must be 2 or 3"},
      {denial.min_cudnn() >= 0, "min_cudnn: must not be negative"},
      {denial.max_cudnn() == 0 || denial.max_cudnn() >= denial.min_cudnn(),
       "max_cudnn: must not be below min_cudnn"},
      {!denial.built_in(), "built_in: only tunerd's own denials have it"}};
  for (const auto& [holds, message] : rules) {
    if (!holds) return absl::InvalidArgumentError(message);
  }
  return absl::OkStatus();
}

bool Applies(const v1::Denial& denial, const v1::Key& key) {
  if (AppliesToKernel(denial, key, {})) return true;
  if (key.problem().api() != v1::API_GRAPH) return false;
  // A rewrite may run another pass, and may run a 3D problem as 2D.
  v1::Choice choice;
  v1::Recipe& recipe = *choice.mutable_rewrite()->mutable_recipe();
  for (const bool swap : {false, true}) {
    for (const bool flatten : {false, true}) {
      recipe.set_swap(swap);
      recipe.set_flatten(flatten);
      if (AppliesToKernel(denial, key, choice)) return true;
    }
  }
  return false;
}

const v1::Denial* FindDenial(const v1::Key& key, const v1::Choice& choice,
                             absl::Span<const v1::Denial> denials) {
  const auto bars = [&](const v1::Denial& denial) {
    return denial.kernel() == KernelNumber(choice) &&
           AppliesToKernel(denial, key, choice);
  };
  for (const BuiltInDenial& each : AllBuiltInDenials()) {
    if (each.HoldsOn(key.device().compute_capability()) && bars(each.denial)) {
      return &each.denial;
    }
  }
  for (const v1::Denial& denial : denials) {
    // A daemon also lists the built-in denials of its own GPU.
    if (!denial.built_in() && bars(denial)) return &denial;
  }
  return nullptr;
}

std::vector<const v1::Candidate*> Select(const v1::Entry& entry,
                                         const v1::Constraints& constraints,
                                         absl::Span<const v1::Denial> denials) {
  return Usable(entry.key(), entry.ranking(), constraints, denials);
}

std::vector<const v1::Candidate*> SelectRewrites(
    const v1::Entry& entry, const v1::Constraints& constraints,
    absl::Span<const v1::Denial> denials) {
  return Usable(entry.key(), entry.rewrites(), constraints, denials);
}

double Cost(const v1::Choice& choice, double gpu_us, double host_us) {
  // Up to here, host times differ more by chance than by kernel. A legacy call
  // is slower because it builds a plan.
  const double ordinary_us =
      KindOf(choice) == ChoiceKind::kAlgorithm ? 400 : 100;
  // Even where the kernel hides the host's time, the rest of the step may not.
  constexpr double kHiddenWeight = 0.04;
  const double excess_us = std::max(host_us - ordinary_us, 0.0);
  return std::max(gpu_us, excess_us) + kHiddenWeight * excess_us;
}

double Cost(const v1::Candidate& candidate) {
  return Cost(candidate.choice(), candidate.timing().time_us(),
              candidate.timing().host_us());
}

bool Beats(const v1::Candidate& rewrite, const v1::Candidate& plain) {
  // Twice the most that the ranking takes for noise.
  constexpr double kLeastGain = 0.03;
  // Added launches cost a step nothing while the GPU is behind, and all of
  // their time while it waits for the host. Which it will be is not known.
  constexpr double kHostWeight = 0.5;
  const v1::Timing& ours = rewrite.timing();
  const v1::Timing& theirs = plain.timing();
  // A kernel that ran only once has no host time.
  const double added_host_us =
      theirs.samples() > 0 ? ours.host_us() - theirs.host_us() : 0;
  return Cost(rewrite) + kHostWeight * std::max(added_host_us, 0.0) <
         (1 - kLeastGain) * Cost(plain);
}

bool CanCarry(const v1::Candidate& plain, const v1::Candidate& rewrite) {
  return (plain.notes().nondeterministic() ||
          !rewrite.notes().nondeterministic()) &&
         (plain.notes().tf32() || !rewrite.notes().tf32()) &&
         plain.choice().compute_type() == rewrite.choice().compute_type();
}

}  // namespace tunerd
