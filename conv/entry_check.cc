#include "conv/entry_check.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "absl/container/flat_hash_set.h"
#include "base/proto_time.h"
#include "base/status.h"
#include "conv/key.h"
#include "conv/names.h"
#include "conv/problem.h"

namespace tunerd {
namespace {

// The bounds of google.protobuf.Timestamp, which JSON cannot exceed.
constexpr int64_t kLastSecond = 253'402'300'799;
constexpr int32_t kLastNano = 999'999'999;

struct Expectation {
  bool holds;
  const char* message;
};

absl::Status ExpectAll(std::initializer_list<Expectation> expectations) {
  for (const auto& [holds, message] : expectations) {
    if (!holds) return absl::InvalidArgumentError(message);
  }
  return absl::OkStatus();
}

absl::Status InField(absl::string_view field, const absl::Status& status) {
  if (status.ok()) return status;
  return absl::InvalidArgumentError(absl::StrCat(field, ".", status.message()));
}

bool IsAmount(double value) { return std::isfinite(value) && value >= 0; }

// For a Duration or a Timestamp.
template <typename Time>
bool IsSaneTime(const Time& time) {
  return time.seconds() >= 0 && time.seconds() <= kLastSecond &&
         time.nanos() >= 0 && time.nanos() <= kLastNano;
}

absl::Status CheckEntryKey(const v1::Key& key) {
  const absl::StatusOr<v1::Problem> canonical = Canonicalize(key.problem());
  RETURN_IF_ERROR(InField("problem", canonical.status()));
  const v1::DeviceModel& device = key.device();
  return ExpectAll(
      {{!device.name().empty(), "device.name: is required"},
       {device.compute_capability() > 0,
        "device.compute_capability: must be positive"},
       {device.sm_count() > 0, "device.sm_count: must be positive"},
       {key.cudnn().version() > 0, "cudnn.version: must be positive"},
       {key.cudnn().cuda_major() > 0, "cudnn.cuda_major: must be positive"},
       {canonical->SerializeAsString() == key.problem().SerializeAsString(),
        "problem: is not in canonical form"}});
}

absl::Status CheckKernel(const v1::Problem& problem, const v1::Choice& choice) {
  const bool graph = problem.api() == v1::API_GRAPH;
  const auto& knobs = choice.engine().knobs();
  const bool ascending =
      std::adjacent_find(knobs.begin(), knobs.end(), [](auto& a, auto& b) {
        return a.type() >= b.type();
      }) == knobs.end();
  return ExpectAll(
      {{!graph || KindOf(choice) == ChoiceKind::kEngine,
        "choice: the graph API needs an engine"},
       {graph || KindOf(choice) == ChoiceKind::kAlgorithm,
        "choice: the legacy API needs an algorithm"},
       {choice.engine().index() >= 0,
        "choice.engine.index: must not be negative"},
       {ascending && (knobs.empty() || knobs[0].type() >= 0),
        "choice.engine.knobs: the types must ascend from 0 or more"},
       {choice.algorithm().id() >= 0,
        "choice.algorithm.id: must not be negative"},
       {graph || !Name(choice.algorithm().math_type()).empty(),
        "choice.algorithm.math_type: is missing or unknown"},
       {choice.compute_type() == problem.compute_type() ||
            (choice.compute_type() == v1::DATA_TYPE_F32 &&
             problem.compute_type() == v1::DATA_TYPE_F16),
        "choice.compute_type: does not suit the problem"}});
}

absl::Status CheckMeasured(const v1::Problem& problem,
                           const v1::Candidate& candidate) {
  RETURN_IF_ERROR(CheckKernel(problem, candidate.choice()));
  const v1::Timing& timing = candidate.timing();
  return ExpectAll(
      {{IsAmount(timing.time_us()) && IsAmount(timing.spread_us()) &&
            IsAmount(timing.host_us()) && timing.samples() >= 0,
        "timing: its numbers must be finite and not negative"},
       {candidate.workspace_bytes() <= uint64_t{INT64_MAX},
        "workspace_bytes: is more than cuDNN can ask for"}});
}

absl::Status CheckServed(const v1::Problem& problem,
                         const v1::Candidate& candidate) {
  RETURN_IF_ERROR(CheckMeasured(problem, candidate));
  const v1::Check& check = candidate.check();
  const bool converts = problem.dtype() == v1::DATA_TYPE_F32 &&
                        candidate.choice().algorithm().math_type() ==
                            v1::MATH_TYPE_ALLOW_CONVERSION;
  return ExpectAll(
      {{candidate.has_timing(), "timing: is required"},
       {check.samples() > 0, "check: the kernel was not verified"},
       {IsAmount(check.error()) && IsAmount(check.tolerance()) &&
            check.error() <= check.tolerance(),
        "check.error: is not within the tolerance"},
       {!candidate.notes().down_converts() && !converts,
        "notes: a kernel that narrows its inputs is never served"}});
}

absl::Status CheckKernels(const v1::Entry& entry) {
  const v1::Problem& problem = entry.key().problem();
  absl::flat_hash_set<std::string> seen;
  for (int i = 0; i < entry.failures_size(); ++i) {
    const v1::Failure& failure = entry.failures(i);
    absl::Status status = CheckKernel(problem, failure.choice());
    status.Update(ExpectAll(
        {{!Name(failure.cause()).empty(), "cause: is missing or unknown"}}));
    RETURN_IF_ERROR(InField(absl::StrCat("failures[", i, "]"), status));
    seen.insert(ChoiceKey(failure.choice()));
  }
  for (int i = 0; i < entry.ranking_size(); ++i) {
    const v1::Candidate& candidate = entry.ranking(i);
    absl::Status status = CheckServed(problem, candidate);
    status.Update(ExpectAll({{seen.insert(ChoiceKey(candidate.choice())).second,
                              "choice: is ranked twice, or has failed"}}));
    RETURN_IF_ERROR(InField(absl::StrCat("ranking[", i, "]"), status));
  }
  if (!entry.has_baseline()) return absl::OkStatus();
  return InField("baseline", CheckMeasured(problem, entry.baseline()));
}

}  // namespace

absl::Status CheckEntry(const v1::Entry& entry) {
  RETURN_IF_ERROR(InField("key", CheckEntryKey(entry.key())));
  RETURN_IF_ERROR(CheckKernels(entry));
  return ExpectAll(
      {{!Name(entry.effort()).empty(), "effort: must be quick or deep"},
       {v1::Provisional_IsValid(entry.provisional()),
        "provisional: unknown value"},
       {entry.has_measured_at() && IsSaneTime(entry.measured_at()),
        "measured_at: must be a time since 1970"},
       {IsSaneTime(entry.budget()), "budget: is out of range"},
       {entry.effort() == v1::EFFORT_DEEP ||
            FromProto(entry.budget()) == absl::ZeroDuration(),
        "budget: only a deep sweep has one"},
       {IsSaneTime(entry.sweep_time()), "sweep_time: is out of range"},
       {entry.candidates_run() >= 0, "candidates_run: must not be negative"}});
}

absl::Status CheckPlan(const v1::Entry& entry, const v1::Plan& plan) {
  const bool ranked =
      std::ranges::any_of(entry.ranking(), [&](const v1::Candidate& candidate) {
        return ChoiceKey(candidate.choice()) == ChoiceKey(plan.choice());
      });
  return ExpectAll({{ranked, "choice: is not in the entry's ranking"},
                    {!plan.json().empty(), "json: is required"}});
}

absl::Status CheckPin(const v1::Pin& pin) {
  RETURN_IF_ERROR(InField("key", CheckEntryKey(pin.key())));
  return InField("candidate",
                 CheckServed(pin.key().problem(), pin.candidate()));
}

}  // namespace tunerd
