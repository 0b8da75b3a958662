// From one ranking to the answer for one query.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// A sweep looks for a last resort that needs no more workspace than this.
inline constexpr uint64_t kSmallWorkspaceBytes = 1 << 20;

// Whether a caller with `constraints` can use `candidate` for `problem`.
bool Fits(const v1::Problem& problem, const v1::Candidate& candidate,
          const v1::Constraints& constraints);

// Whether every query that `b` fits, `a` fits too.
bool Covers(const v1::Problem& problem, const v1::Candidate& a,
            const v1::Candidate& b);

// The kernels known to be faulty on GPUs of this compute capability, which are
// always denied there. 0 gives those that are faulty on every GPU.
std::vector<v1::Denial> BuiltInDenials(int compute_capability = 0);

// InvalidArgument, naming the field, unless an owner may set `denial`.
absl::Status CheckDenial(const v1::Denial& denial);

// Whether `denial` bars its kernel for `key`, or for some rewrite of it.
bool Applies(const v1::Denial& denial, const v1::Key& key);

// The built-in denial, or the one of `denials`, that bars `choice` for `key`.
// Null if none does. A rewrite is barred with its inner engine.
const v1::Denial* FindDenial(const v1::Key& key, const v1::Choice& choice,
                             absl::Span<const v1::Denial> denials);

// The candidates of `entry` that fit and are not denied, in the ranking's
// order: the first is the answer. They point into `entry`.
std::vector<const v1::Candidate*> Select(
    const v1::Entry& entry, const v1::Constraints& constraints,
    absl::Span<const v1::Denial> denials = {});

// The same for the entry's rewrites. The first is served if it Beats the answer
// of Select.
std::vector<const v1::Candidate*> SelectRewrites(
    const v1::Entry& entry, const v1::Constraints& constraints,
    absl::Span<const v1::Denial> denials = {});

// What a run costs a training step, in microseconds. Kernels are ranked by
// this. It is the GPU time, unless the call takes the host far longer than an
// ordinary one, as with engines that loop over the groups: the GPU then waits
// for the host. `host_us` is 0 if it is not known.
double Cost(const v1::Choice& choice, double gpu_us, double host_us);
double Cost(const v1::Candidate& candidate);

// Whether `rewrite` is worth running in place of `plain`: it is faster by more
// than the noise, after a charge for the host time that it adds.
bool Beats(const v1::Candidate& rewrite, const v1::Candidate& plain);

// Whether `rewrite` may run behind the plan of `plain`, its carrier. A
// framework sees only the carrier's notes, so the rewrite must keep their
// promises.
bool CanCarry(const v1::Candidate& plain, const v1::Candidate& rewrite);

}  // namespace tunerd
