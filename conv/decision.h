// From what is known of a key to what a client is told.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// All that answering for one key needs.
struct Knowledge {
  std::optional<v1::Entry> entry;
  std::optional<v1::Pin> pin;
  std::vector<v1::Denial> denials;  // The owner's.
};

struct Lookup : Knowledge {
  bool not_stored = false;  // The entry is in a daemon's memory alone.
  bool from_tier = false;   // It has just been taken from the shared tier.
};

// What shapes the decisions of one call.
struct Question {
  v1::Constraints constraints;
  bool want_alternatives = false;
  std::optional<v1::TensorUids> plan_uids;
};

v1::Decision MissDecision(v1::MissReason reason, std::string message);
v1::Decision ErrorDecision(const absl::Status& status);

// The pin if it fits and is not denied; else the entry's best fit, as
// `outcome`; else a miss that says why nothing fits. Empty if only a sweep can
// tell. Leaves out the plans.
std::optional<v1::Decision> DecideFrom(const v1::Key& key, const Lookup& lookup,
                                       const Question& question,
                                       v1::Outcome outcome);

// Adds those of the key's `plans` that `question` asks for. They are read only
// if needed, and a read error turns the decision into that error.
void AttachPlans(
    absl::FunctionRef<absl::StatusOr<std::vector<v1::Plan>>()> plans,
    const Question& question, v1::Decision& decision);

// The miss for a key without an entry, given the keys that differ from it in
// cuDNN or API alone.
v1::Decision ExplainMiss(const v1::Key& key,
                         absl::Span<const v1::Key> relatives);

}  // namespace tunerd
