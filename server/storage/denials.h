// What the owner's denials mean for a whole entry.
#pragma once

#include "absl/types/span.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// Whether one of `denials` keeps some kernel out of a sweep of `key`.
bool DenialsCover(const v1::Key& key, absl::Span<const v1::Denial> denials);

// Whether a kernel that is the best of `entry` under some constraints is
// denied. The next best may never have been ranked, so only a sweep can tell.
bool DeniesAWinner(const v1::Entry& entry,
                   absl::Span<const v1::Denial> denials);

}  // namespace tunerd
