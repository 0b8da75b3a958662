#include "server/sweeps/needs_sweep.h"

#include <utility>

#include "base/proto_time.h"
#include "conv/decision.h"
#include "server/storage/denials.h"

namespace tunerd {

SweepReason WhySweep(const KeyState& state, const SweepRequest& request) {
  using enum SweepReason;
  if (!state.entry) return kNoEntry;
  const v1::Entry& entry = *state.entry;
  if (request.Replaces(entry)) return kRequested;
  if (entry.effort() < request.effort) return kRequested;
  if (FromProto(entry.budget()) < request.budget) return kRequested;
  if (DeniesAWinner(entry, state.denials)) return kDeniedWinner;
  if (request.from_tune && !entry.rewrites_searched()) return kBeforeRewrites;
  return kNone;
}

bool NearestWillDo(const v1::Key& key, const KeyState& state,
                   const SweepRequest& request) {
  return request.unless_nearest_fits && state.nearest &&
         DecideFrom(key, state,
                    {.constraints = *request.unless_nearest_fits,
                     .want_nearest = true},
                    v1::OUTCOME_HIT);
}

std::optional<PlannedSweep> PlanSweep(const KeyState& state,
                                      const std::optional<v1::Decision>& answer,
                                      SweepRequest request,
                                      RemeasureThrottle& throttle) {
  const SweepReason reason =
      request.again_since ? SweepReason::kRequested : WhySweep(state, request);
  if (state.entry) request.replaces = FromProto(state.entry->measured_at());

  // Tune reports a failed sweep, and not a result that it did not ask for.
  const bool unacceptable =
      request.from_tune &&
      (reason == SweepReason::kNoEntry || reason == SweepReason::kRequested);
  if (!answer || unacceptable) return PlannedSweep{std::move(request)};
  if (!state.entry || answer->outcome() == v1::OUTCOME_PINNED) {
    return std::nullopt;
  }
  if (reason == SweepReason::kNone) {
    if (!throttle.Grant(*state.entry, /*waiting=*/!request.from_tune)) {
      return std::nullopt;
    }
    request.only_with_more_memory =
        state.entry->provisional() == v1::PROVISIONAL_MEMORY;
  }
  return PlannedSweep{std::move(request), answer};
}

bool SweepRequest::Replaces(const v1::Entry& entry) const {
  const absl::Time measured = FromProto(entry.measured_at());
  return measured == replaces || (again_since && measured < *again_since);
}

bool SweepRequest::Covers(const SweepRequest& other) const {
  return effort >= other.effort && budget >= other.budget;
}

}  // namespace tunerd
