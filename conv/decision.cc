#include "conv/decision.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/units.h"
#include "conv/choice.h"
#include "conv/key.h"
#include "conv/names.h"
#include "conv/nearest.h"
#include "conv/select.h"

namespace tunerd {
namespace {

using Candidates = std::vector<const v1::Candidate*>;

std::string ListFailures(const v1::Entry& entry) {
  constexpr int kMaxNamed = 4;
  const int count = entry.failures_size();
  std::string text;
  for (int i = 0; i < std::min(count, kMaxNamed); ++i) {
    const v1::Failure& failure = entry.failures(i);
    absl::StrAppend(
        &text, i == 0 ? ": " : ", ",
        FormatChoice(entry.key().problem().pass(), failure.choice()), " (",
        Name(failure.cause()), failure.detail().empty() ? "" : ": ",
        failure.detail(), ")");
  }
  if (count > kMaxNamed) {
    absl::StrAppend(&text, " and ", count - kMaxNamed, " more");
  }
  return text;
}

std::string WhyNothingFits(const KeyState& state,
                           const v1::Constraints& constraints) {
  const v1::Entry& entry = *state.entry;
  if (entry.ranking().empty()) {
    std::string why = "no kernel passed the sweep" + ListFailures(entry);
    if (entry.provisional() == v1::PROVISIONAL_DEADLINE) {
      why += "; its deadline cut it short: raise the daemon's --sweep-timeout";
    }
    return why;
  }
  for (const v1::Candidate* fitting : Select(entry, constraints)) {
    if (const v1::Denial* denial =
            FindDenial(entry.key(), fitting->choice(), state.denials)) {
      return absl::StrCat(
          "every kernel that fits is denied: ", denial->reason(),
          "; tunerctl tune looks for another, and tunerctl "
          "deny --remove lifts a denial");
    }
  }
  std::string why = "no verified kernel meets the constraints";
  v1::Constraints any_size = constraints;
  any_size.clear_max_workspace_bytes();
  if (const auto larger = Select(entry, any_size, state.denials);
      !larger.empty()) {
    const v1::Candidate* least =
        std::ranges::min(larger, {}, &v1::Candidate::workspace_bytes);
    absl::StrAppend(&why, "; the least workspace that would do is ",
                    FormatBytes(least->workspace_bytes()));
    if (least->workspace_bytes() > kSmallWorkspaceBytes) {
      why += ", unless tunerctl tune --again finds a slower kernel";
    }
  }
  v1::Constraints any_arithmetic = constraints;
  any_arithmetic.set_allow_f32_compute(true);
  if (!Select(entry, any_arithmetic, state.denials).empty()) {
    why +=
        "; f32 arithmetic would do: see --allow-f32-compute "
        "(allow_f32_compute)";
  }
  return why;
}

void AddRemark(v1::Decision& decision, absl::string_view remark) {
  absl::StrAppend(decision.mutable_message(),
                  decision.message().empty() ? "" : "; ", remark);
}

bool IsUsable(const v1::Key& key, const v1::Candidate& candidate,
              const v1::Constraints& constraints, const KeyState& state) {
  return Fits(key.problem(), candidate, constraints) &&
         FindDenial(key, candidate.choice(), state.denials) == nullptr;
}

// `fitting` is not empty.
void SetPick(const v1::Key& key, const Candidates& fitting,
             const DecideOptions& options, v1::Decision& decision) {
  *decision.mutable_pick() = *fitting.front();
  for (size_t i = 1; options.want_alternatives && i < fitting.size(); ++i) {
    *decision.add_alternatives() = *fitting[i];
  }
  if (decision.pick().choice().compute_type() != key.problem().compute_type()) {
    decision.set_f32_compute_substituted(true);
    AddRemark(decision, "f32 arithmetic in place of f16");
  }
}

// `decision` has its pick.
void SetRewrites(const v1::Entry& entry, const KeyState& state,
                 const DecideOptions& options, v1::Decision& decision) {
  if (!options.want_rewrites) return;
  const Candidates fitting =
      SelectRewrites(entry, options.constraints, state.denials);
  for (const v1::Candidate* rewrite : fitting) {
    if (rewrite == fitting.front() && Beats(*rewrite, decision.pick())) {
      *decision.mutable_rewrite() = *rewrite;
    } else if (options.want_alternatives) {
      *decision.add_other_rewrites() = *rewrite;
    }
  }
}

// Whether the sweep's conditions kept it from timing the heuristic's pick. A
// lack of memory does not explain why that pick was too slow to time.
bool HeuristicHadNoChance(const v1::Entry& entry) {
  if (entry.provisional() == v1::PROVISIONAL_UNSPECIFIED ||
      entry.baseline().has_timing()) {
    return false;
  }
  const std::string baseline = ChoiceKey(entry.baseline().choice());
  return entry.provisional() != v1::PROVISIONAL_MEMORY ||
         std::ranges::none_of(entry.failures(), [&](const v1::Failure& each) {
           return each.cause() == v1::Failure::CAUSE_TIME_OUT &&
                  ChoiceKey(each.choice()) == baseline;
         });
}

// `decision` has its outcome.
void DescribeEntry(const v1::Entry& entry, v1::Decision& decision) {
  if (entry.has_baseline()) *decision.mutable_baseline() = entry.baseline();
  decision.set_effort(entry.effort());
  decision.set_provisional(entry.provisional());
  decision.set_prefer_heuristic(decision.outcome() != v1::OUTCOME_PINNED &&
                                HeuristicHadNoChance(entry));
}

std::optional<v1::Decision> DecideFromNearest(const v1::Key& key,
                                              const KeyState& state,
                                              DecideOptions options) {
  const v1::Entry& entry = *state.nearest;
  const v1::Problem& tuned = entry.key().problem();
  // A workspace is expected to grow with the input, so it must fit with room
  // for that.
  const double growth =
      static_cast<double>(InputSize::Of(key.problem()).Positions()) /
      static_cast<double>(InputSize::Of(tuned).Positions());
  v1::Constraints& constraints = options.constraints;
  if (growth > 1 && constraints.has_max_workspace_bytes()) {
    constraints.set_max_workspace_bytes(static_cast<uint64_t>(
        static_cast<long double>(constraints.max_workspace_bytes()) / growth));
  }
  const Candidates fitting = Select(entry, constraints, state.denials);
  if (fitting.empty()) return std::nullopt;

  v1::Decision decision;
  decision.set_outcome(v1::OUTCOME_NEAREST);
  *decision.mutable_tuned_problem() = tuned;
  decision.set_only_tuned_size(state.nearest_is_only_size);
  SetPick(key, fitting, options, decision);
  if (!state.pin) SetRewrites(entry, state, options, decision);
  DescribeEntry(entry, decision);
  // If the best kernels did not carry over, what is left may be a last resort.
  constexpr double kBeyondNoise = 1.03;
  const v1::Candidate& baseline = entry.baseline();
  const v1::Candidate& served =
      decision.has_rewrite() ? decision.rewrite() : decision.pick();
  if (baseline.has_timing() && IsUsable(key, baseline, constraints, state) &&
      Cost(served) > kBeyondNoise * Cost(baseline)) {
    decision.set_prefer_heuristic(true);
  }
  return decision;
}

}  // namespace

DecideOptions OptionsOf(const v1::DecideRequest& request) {
  DecideOptions options = {.constraints = request.constraints(),
                           .want_alternatives = request.want_alternatives(),
                           .want_rewrites = request.want_rewrites(),
                           .want_nearest = request.want_nearest()};
  if (request.has_plan_uids()) options.plan_uids = request.plan_uids();
  return options;
}

v1::Decision MissDecision(v1::MissReason reason, std::string message) {
  v1::Decision decision;
  decision.set_outcome(v1::OUTCOME_MISS);
  decision.set_miss_reason(reason);
  decision.set_message(std::move(message));
  return decision;
}

v1::Decision ErrorDecision(const absl::Status& status) {
  v1::Decision decision;
  decision.set_outcome(v1::OUTCOME_ERROR);
  decision.set_error_code(status.raw_code());
  decision.set_message(std::string(status.message()));
  return decision;
}

std::optional<v1::Decision> DecideFrom(const v1::Key& key,
                                       const KeyState& state,
                                       const DecideOptions& options,
                                       v1::Outcome outcome) {
  const auto& entry = state.entry;
  const auto& pin = state.pin;
  const bool pinned =
      pin && IsUsable(key, pin->candidate(), options.constraints, state);
  if (!pinned && !entry) {
    if (!options.want_nearest || !state.nearest) return std::nullopt;
    return DecideFromNearest(key, state, options);
  }

  Candidates fitting;
  if (entry) fitting = Select(*entry, options.constraints, state.denials);
  if (pinned) {
    const std::string choice = ChoiceKey(pin->candidate().choice());
    std::erase_if(fitting, [&](const v1::Candidate* candidate) {
      return ChoiceKey(candidate->choice()) == choice;
    });
    fitting.insert(fitting.begin(), &pin->candidate());
  }

  v1::Decision decision;
  if (fitting.empty()) {
    decision = MissDecision(v1::MISS_REASON_NO_FIT,
                            WhyNothingFits(state, options.constraints));
  } else {
    const bool rewrite_pinned =
        options.want_rewrites && pin && pin->has_rewrite() &&
        IsUsable(key, pin->rewrite(), options.constraints, state);
    if (rewrite_pinned) *decision.mutable_rewrite() = pin->rewrite();
    if (pinned || rewrite_pinned) {
      outcome = v1::OUTCOME_PINNED;
      decision.set_message(pin->reason());
    }
    decision.set_outcome(outcome);
    SetPick(key, fitting, options, decision);
    if (!pin) SetRewrites(*entry, state, options, decision);
  }
  if (!entry) return decision;

  DescribeEntry(*entry, decision);
  if (state.from_tier && !pinned) AddRemark(decision, "from the shared tier");
  if (state.not_stored) {
    decision.set_not_stored(true);
    AddRemark(decision, "not stored: the cache could not be written");
  }
  return decision;
}

void AttachPlans(
    absl::FunctionRef<absl::StatusOr<std::vector<v1::Plan>>()> plans,
    const DecideOptions& options, v1::Decision& decision) {
  // A plan fits one size only.
  if (!options.plan_uids || decision.outcome() == v1::OUTCOME_NEAREST) return;
  std::set<std::string> compiled;
  const auto note = [&](const v1::Candidate& candidate) {
    if (candidate.notes().runtime_compiled()) {
      compiled.insert(ChoiceKey(candidate.choice()));
    }
  };
  note(decision.pick());
  std::ranges::for_each(decision.alternatives(), note);
  if (compiled.empty()) return;

  absl::StatusOr<std::vector<v1::Plan>> stored = plans();
  if (!stored.ok()) {
    decision = ErrorDecision(stored.status());
    return;
  }
  const v1::TensorUids& uids = *options.plan_uids;
  for (v1::Plan& plan : *stored) {
    if (plan.uids().x() == uids.x() && plan.uids().w() == uids.w() &&
        plan.uids().y() == uids.y() &&
        compiled.contains(ChoiceKey(plan.choice()))) {
      *decision.add_plans() = std::move(plan);
    }
  }
}

v1::Decision ExplainMiss(const v1::Key& key,
                         absl::Span<const v1::Key> relatives) {
  const v1::CudnnVersion& cudnn = key.cudnn();
  std::set<std::string> other_cudnns;
  const v1::Key* other_api = nullptr;
  const v1::Key* other_layout = nullptr;
  for (const v1::Key& relative : relatives) {
    const v1::CudnnVersion& its = relative.cudnn();
    const bool same_release = its.version() == cudnn.version();
    const bool same_cudnn =
        same_release && its.cuda_major() == cudnn.cuda_major();
    if (relative.problem().layout() != key.problem().layout()) {
      other_layout = &relative;
    } else if (relative.problem().api() != key.problem().api()) {
      if (same_cudnn) other_api = &relative;
    } else if (!same_release) {
      other_cudnns.insert(FormatCudnn(its));
    } else if (!same_cudnn) {
      other_cudnns.insert(
          absl::StrCat(FormatCudnn(its), " with CUDA ", its.cuda_major()));
    }
  }
  if (!other_cudnns.empty()) {
    return MissDecision(
        v1::MISS_REASON_OTHER_CUDNN,
        absl::StrCat("known for cuDNN ", absl::StrJoin(other_cudnns, " and "),
                     ", not ", FormatCudnn(cudnn)));
  }
  if (other_api != nullptr) {
    return MissDecision(
        v1::MISS_REASON_OTHER_API,
        absl::StrCat("known as ", Name(other_api->problem().api()), ", not ",
                     Name(key.problem().api())));
  }
  v1::Decision miss = MissDecision(v1::MISS_REASON_UNKNOWN, "not swept yet");
  if (other_layout != nullptr) {
    miss.set_tuned_in_other_layout(true);
    miss.set_message(absl::StrCat("known as ",
                                  Name(other_layout->problem().layout()),
                                  ", not ", Name(key.problem().layout())));
  }
  return miss;
}

bool SweepMayHelp(const v1::Decision& decision) {
  if (decision.outcome() == v1::OUTCOME_PINNED ||
      decision.outcome() == v1::OUTCOME_NEAREST) {
    return false;
  }
  const v1::MissReason reason = decision.miss_reason();
  const bool missing = reason == v1::MISS_REASON_UNKNOWN ||
                       reason == v1::MISS_REASON_OTHER_CUDNN ||
                       reason == v1::MISS_REASON_OTHER_API;
  return missing || decision.due_for_sweep() ||
         decision.provisional() != v1::PROVISIONAL_UNSPECIFIED;
}

void HideRewrites(v1::Entry& entry) {
  entry.clear_rewrites();
  entry.clear_rewrite_failures();
  entry.clear_rewrites_searched();
}

void HideRewrites(v1::Pin& pin) { pin.clear_rewrite(); }

}  // namespace tunerd
