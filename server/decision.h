// From what the cache holds to what a client is told.
#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "server/store.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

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

// Adds the stored plans that `question` asks for. A read error turns the
// decision into that error.
void AttachPlans(Store& store, const v1::Key& key, const Question& question,
                 v1::Decision& decision);

// The miss for a key without an entry, given Cache::Relatives.
v1::Decision ExplainMiss(const v1::Key& key,
                         absl::Span<const v1::Key> relatives);

}  // namespace tunerd
