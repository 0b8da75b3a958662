// What the owner's denials mean for a whole entry.
#pragma once

#include "absl/types/span.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// Whether one of `denials` keeps some kernel out of a sweep of `key`.
bool DenialsCover(const v1::Key& key, absl::Span<const v1::Denial> denials);

// Whether a winner of `entry` is denied. A winner is a kernel or a rewrite that
// is the best under some constraints, such as the fastest deterministic one.
bool DeniesAWinner(const v1::Entry& entry,
                   absl::Span<const v1::Denial> denials);

}  // namespace tunerd
