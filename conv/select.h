// From one ranking to the answer for one query.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// Whether a caller with `constraints` can use `candidate` for `problem`.
bool Fits(const v1::Problem& problem, const v1::Candidate& candidate,
          const v1::Constraints& constraints);

// Whether every query that `b` fits, `a` fits too.
bool Covers(const v1::Problem& problem, const v1::Candidate& a,
            const v1::Candidate& b);

// An engine's index or an algorithm's id, by which denials name kernels.
int64_t KernelNumber(const v1::Choice& choice);

// The kernels known to give wrong results, which are always denied.
absl::Span<const v1::Denial> BuiltInDenials();

// InvalidArgument, naming the field, unless an owner may set `denial`.
absl::Status CheckDenial(const v1::Denial& denial);

// Whether `denial` bars its kernel for `key`.
bool Applies(const v1::Denial& denial, const v1::Key& key);

// The built-in denial, or the one of `denials`, that bars `choice` for `key`.
// Null if none does.
const v1::Denial* FindDenial(const v1::Key& key, const v1::Choice& choice,
                             absl::Span<const v1::Denial> denials);

// The candidates of `entry` that fit and are not denied, in the ranking's
// order: the first is the answer. They point into `entry`.
std::vector<const v1::Candidate*> Select(
    const v1::Entry& entry, const v1::Constraints& constraints,
    absl::Span<const v1::Denial> denials = {});

}  // namespace tunerd
