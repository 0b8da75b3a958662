// Turns what is stored for a key into the Decision that a client gets.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "conv/key_state.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// The fields of a request that apply to each of its decisions.
struct DecideOptions {
  v1::Constraints constraints;
  bool want_alternatives = false;
  std::optional<v1::TensorUids> plan_uids;
  bool want_rewrites = false;
  bool want_nearest = false;
};

DecideOptions OptionsOf(const v1::DecideRequest& request);

v1::Decision MissDecision(v1::MissReason reason, std::string message);
v1::Decision ErrorDecision(const absl::Status& status);

// Returns the first of these that exists, without plans:
//   - the pin, if it meets the constraints and is not denied;
//   - the entry's best kernel that meets them, with `outcome`;
//   - a miss that says why no kernel of the entry does;
//   - if asked for, the best such kernel of the nearest size.
// Empty if none exists.
//
// If rewrites are asked for, a key with a pin gets the pin's rewrite or none.
// Any other key gets its best rewrite, if that Beats the plain kernel.
std::optional<v1::Decision> DecideFrom(const v1::Key& key,
                                       const KeyState& state,
                                       const DecideOptions& options,
                                       v1::Outcome outcome);

// Adds the key's compiled plans that `options` asks for. `plans` is called only
// if some are needed. If it fails, the decision becomes that error.
void AttachPlans(
    absl::FunctionRef<absl::StatusOr<std::vector<v1::Plan>>()> plans,
    const DecideOptions& options, v1::Decision& decision);

// The miss for a key that has no entry. `relatives` are the stored keys that
// differ from it only in cuDNN or API, or only in layout.
v1::Decision ExplainMiss(const v1::Key& key,
                         absl::Span<const v1::Key> relatives);

// A job first asks without waiting. This says whether `decision`, the answer to
// that call, makes it worth asking again with a wait. The daemon then decides
// whether to sweep, by the rule in server/sweeps/needs_sweep.h.
bool SweepMayHelp(const v1::Decision& decision);

// Clear the fields about rewrites, for a caller who did not ask for them.
void HideRewrites(v1::Entry& entry);
void HideRewrites(v1::Pin& pin);

}  // namespace tunerd
