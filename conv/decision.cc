#include "conv/decision.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/units.h"
#include "conv/key.h"
#include "conv/names.h"
#include "conv/select.h"

namespace tunerd {
namespace {

constexpr absl::string_view kDueForSweep = "the entry is due for a new sweep";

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

}  // namespace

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
  const auto& denials = state.denials;
  const bool pinned =
      pin && Fits(key.problem(), pin->candidate(), options.constraints) &&
      FindDenial(key, pin->candidate().choice(), denials) == nullptr;
  if (!pinned && !entry) return std::nullopt;

  std::vector<const v1::Candidate*> fitting;
  if (entry) fitting = Select(*entry, options.constraints, denials);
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
    decision.set_outcome(pinned ? v1::OUTCOME_PINNED : outcome);
    *decision.mutable_pick() = *fitting.front();
    for (size_t i = 1; options.want_alternatives && i < fitting.size(); ++i) {
      *decision.add_alternatives() = *fitting[i];
    }
    if (pinned) decision.set_message(pin->reason());
    if (decision.pick().choice().compute_type() !=
        key.problem().compute_type()) {
      decision.set_f32_compute_substituted(true);
      AddRemark(decision, "f32 arithmetic in place of f16");
    }
  }
  if (!entry) return decision;

  if (entry->has_baseline()) *decision.mutable_baseline() = entry->baseline();
  decision.set_effort(entry->effort());
  decision.set_provisional(entry->provisional());
  decision.set_prefer_heuristic(
      !pinned && entry->provisional() != v1::PROVISIONAL_UNSPECIFIED &&
      !entry->baseline().has_timing());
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
  if (!options.plan_uids) return;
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
  for (const v1::Key& relative : relatives) {
    const v1::CudnnVersion& its = relative.cudnn();
    const bool same_release = its.version() == cudnn.version();
    const bool same_cudnn =
        same_release && its.cuda_major() == cudnn.cuda_major();
    if (relative.problem().api() != key.problem().api()) {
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
  return MissDecision(v1::MISS_REASON_UNKNOWN, "not swept yet");
}

bool SweepMayHelp(const v1::Decision& decision) {
  if (decision.outcome() == v1::OUTCOME_PINNED) return false;
  const v1::MissReason reason = decision.miss_reason();
  const bool missing = reason == v1::MISS_REASON_UNKNOWN ||
                       reason == v1::MISS_REASON_OTHER_CUDNN ||
                       reason == v1::MISS_REASON_OTHER_API;
  const bool damaged =
      decision.error_code() == static_cast<int>(absl::StatusCode::kDataLoss);
  return missing || damaged ||
         decision.provisional() != v1::PROVISIONAL_UNSPECIFIED ||
         absl::EndsWith(decision.message(), kDueForSweep);
}

void MarkDueForSweep(v1::Decision& decision) {
  AddRemark(decision, kDueForSweep);
}

}  // namespace tunerd
