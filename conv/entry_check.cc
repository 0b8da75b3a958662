#include "conv/entry_check.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "absl/container/flat_hash_set.h"
#include "base/proto_time.h"
#include "base/status.h"
#include "conv/choice.h"
#include "conv/key.h"
#include "conv/names.h"
#include "conv/problem.h"
#include "conv/recipe.h"

namespace tunerd {
namespace {

// The bounds of google.protobuf.Timestamp, which JSON cannot exceed.
constexpr int64_t kLastSecond = 253'402'300'799;
constexpr int32_t kLastNano = 999'999'999;

// A sweep rounds times to the least, and ends a kernel long before the most.
constexpr double kLeastTimeUs = 0.01;
constexpr double kMostTimeUs = 1e12;

// Which kernels a field holds. Released clients read the plain fields, and
// would take a rewrite there for engine 0.
enum class Holds { kPlain, kRewrites };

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

absl::Status CheckKind(const v1::Problem& problem, const v1::Choice& choice,
                       Holds holds) {
  if (holds == Holds::kRewrites) {
    RETURN_IF_ERROR(ExpectAll({{IsRewrite(choice), "choice: must be a rewrite"},
                               {choice.rewrite().has_engine(),
                                "choice.rewrite.engine: is required"}}));
    return Annotate(CheckRecipe(problem, choice.rewrite().recipe()),
                    "choice.rewrite.recipe");
  }
  const bool graph = problem.api() == v1::API_GRAPH;
  return ExpectAll(
      {{!IsRewrite(choice), "choice: must be a plain kernel, not a rewrite"},
       {!graph || KindOf(choice) == ChoiceKind::kEngine,
        "choice: the graph API needs an engine"},
       {graph || KindOf(choice) == ChoiceKind::kAlgorithm,
        "choice: the legacy API needs an algorithm"}});
}

absl::Status CheckKernel(const v1::Problem& problem, const v1::Choice& choice,
                         Holds holds) {
  RETURN_IF_ERROR(CheckKind(problem, choice, holds));
  const bool graph = problem.api() == v1::API_GRAPH;
  const v1::Engine& engine =
      graph ? EngineOf(choice) : v1::Engine::default_instance();
  const auto& knobs = engine.knobs();
  const bool ascending =
      std::adjacent_find(knobs.begin(), knobs.end(), [](auto& a, auto& b) {
        return a.type() >= b.type();
      }) == knobs.end();
  return ExpectAll(
      {{engine.index() >= 0, "choice.engine.index: must not be negative"},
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
                           const v1::Candidate& candidate, Holds holds) {
  RETURN_IF_ERROR(CheckKernel(problem, candidate.choice(), holds));
  const v1::Timing& timing = candidate.timing();
  return ExpectAll(
      {{IsAmount(timing.time_us()) && IsAmount(timing.spread_us()) &&
            IsAmount(timing.host_us()) && timing.samples() >= 0,
        "timing: its numbers must be finite and not negative"},
       {!candidate.has_timing() || (timing.time_us() >= kLeastTimeUs &&
                                    timing.time_us() <= kMostTimeUs),
        "timing.time_us: is missing, or is no time that a kernel takes"},
       {candidate.workspace_bytes() <= uint64_t{INT64_MAX},
        "workspace_bytes: is more than cuDNN can ask for"}});
}

absl::Status CheckServed(const v1::Problem& problem,
                         const v1::Candidate& candidate, Holds holds) {
  RETURN_IF_ERROR(CheckMeasured(problem, candidate, holds));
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

// Checks either the ranking and its failures, or the rewrites and theirs.
absl::Status CheckRanking(const v1::Entry& entry, Holds holds) {
  const v1::Problem& problem = entry.key().problem();
  const bool plain = holds == Holds::kPlain;
  const auto& failures = plain ? entry.failures() : entry.rewrite_failures();
  const auto& ranking = plain ? entry.ranking() : entry.rewrites();
  absl::flat_hash_set<std::string> seen;
  for (int i = 0; i < failures.size(); ++i) {
    absl::Status status = CheckKernel(problem, failures[i].choice(), holds);
    status.Update(ExpectAll({{!Name(failures[i].cause()).empty(),
                              "cause: is missing or unknown"}}));
    RETURN_IF_ERROR(
        InField(absl::StrCat(plain ? "failures[" : "rewrite_failures[", i, "]"),
                status));
    seen.insert(ChoiceKey(failures[i].choice()));
  }
  for (int i = 0; i < ranking.size(); ++i) {
    absl::Status status = CheckServed(problem, ranking[i], holds);
    status.Update(
        ExpectAll({{seen.insert(ChoiceKey(ranking[i].choice())).second,
                    "choice: is ranked twice, or has failed"}}));
    RETURN_IF_ERROR(InField(
        absl::StrCat(plain ? "ranking[" : "rewrites[", i, "]"), status));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckEntry(const v1::Entry& entry) {
  RETURN_IF_ERROR(InField("key", CheckEntryKey(entry.key())));
  RETURN_IF_ERROR(CheckRanking(entry, Holds::kPlain));
  RETURN_IF_ERROR(CheckRanking(entry, Holds::kRewrites));
  if (entry.has_baseline()) {
    RETURN_IF_ERROR(InField(
        "baseline",
        CheckMeasured(entry.key().problem(), entry.baseline(), Holds::kPlain)));
  }
  return ExpectAll(
      {{entry.rewrites().empty() || !entry.ranking().empty(),
        "rewrites: need a plain kernel in the ranking to fall back on"},
       {!Name(entry.effort()).empty(), "effort: must be quick or deep"},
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
  const auto is_its = [&](const v1::Candidate& candidate) {
    return ChoiceKey(candidate.choice()) == ChoiceKey(plan.choice());
  };
  const v1::TensorUids& uids = plan.uids();
  return ExpectAll(
      {{std::ranges::any_of(entry.ranking(), is_its) ||
            std::ranges::any_of(entry.rewrites(), is_its),
        "choice: is not in the entry's ranking"},
       {uids.x() != uids.w() && uids.w() != uids.y() && uids.y() != uids.x(),
        "uids: must be three different ids"},
       {!plan.json().empty(), "json: is required"}});
}

absl::Status CheckPin(const v1::Pin& pin) {
  RETURN_IF_ERROR(InField("key", CheckEntryKey(pin.key())));
  const v1::Problem& problem = pin.key().problem();
  RETURN_IF_ERROR(InField(
      "candidate", CheckServed(problem, pin.candidate(), Holds::kPlain)));
  if (!pin.has_rewrite()) return absl::OkStatus();
  return InField("rewrite",
                 CheckServed(problem, pin.rewrite(), Holds::kRewrites));
}

}  // namespace tunerd
