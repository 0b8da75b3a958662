// When a key is swept.
//
//   The key's entry           query   background job   waiting job   tune
//   is missing                -       swept later      swept         swept
//   is damaged                -       -                swept         swept
//   has a denied winner       -       -                swept         swept
//   is provisional            -       -                rationed      rationed
//   had less effort or budget -       -                -             swept
//   is from before rewrites   -       -                -             swept
//
// `tune --again` always sweeps. Otherwise a pin that answers the call prevents
// the sweep, unless tune finds the entry missing, damaged or of less effort.
// RemeasureThrottle does the rationing. A missing entry is not swept for a job
// that takes an answer from the layer's nearest size, and gets one.
//
// TunerHandler applies the rule when a call arrives. Sweeper applies it again
// when the key's turn comes, because another daemon may have stored an entry
// meanwhile. A sweep that is needed can still be refused: see Sweeper.
//
// A job asks as a waiting job only after an answer for which SweepMayHelp
// (conv/decision.h). It asks as a background job about a nearest size that
// keeps coming back (Resolver::SweepLater). With --deepen, the idle daemon also
// queues deep sweeps of its own (deepener.h).
#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "conv/key_state.h"
#include "server/sweeps/remeasure_throttle.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// What a caller wants from the sweep of a key.
struct SweepRequest {
  std::string cudnn_dir;
  bool from_tune = false;
  v1::Effort effort = v1::EFFORT_QUICK;
  absl::Duration budget;  // Zero unless the effort is deep.
  // The measuring time of the entry that the sweep is to replace.
  std::optional<absl::Time> replaces;
  // That entry was swept with too little memory. Keep it unless more is free.
  bool only_with_more_memory = false;
  // When `tune --again` was called. Every older entry is replaced, including
  // one in the shared tier.
  std::optional<absl::Time> again_since;
  // Set if a kernel of the nearest size will do that meets these.
  std::optional<v1::Constraints> unless_nearest_fits;
  // As in SweepOptions.
  bool wants_small_workspaces = true;
  bool tries_all_of_mode_b = false;

  // Whether this asks for `entry` to be replaced, however good it is.
  bool Replaces(const v1::Entry& entry) const;
  // Whether a sweep for this request does all that `other` asks for.
  bool Covers(const SweepRequest& other) const;
};

enum class SweepReason {
  kNone,
  kNoEntry,         // Or a damaged one.
  kRequested,       // The entry is not what the request asks for.
  kDeniedWinner,    // The next best kernel may never have been ranked.
  kBeforeRewrites,  // Tune finds an entry that was never searched for them.
};

// Looks at the key's own entry only.
SweepReason WhySweep(const KeyState& state, const SweepRequest& request);

inline bool NeedsSweep(const KeyState& state, const SweepRequest& request) {
  return WhySweep(state, request) != SweepReason::kNone;
}

// Whether `request` takes an answer from KeyState::nearest, and would get one.
bool NearestWillDo(const v1::Key& key, const KeyState& state,
                   const SweepRequest& request);

struct PlannedSweep {
  SweepRequest request;
  // The answer to give if the sweep produces no entry.
  std::optional<v1::Decision> fallback;
};

// The sweep that a waiting job or tune has to wait for, or empty if `answer`
// will do. `answer` is what DecideFrom makes of `state`.
std::optional<PlannedSweep> PlanSweep(const KeyState& state,
                                      const std::optional<v1::Decision>& answer,
                                      SweepRequest request,
                                      RemeasureThrottle& throttle);

}  // namespace tunerd
