#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd::preload {

// A framework does not tell cuDNN whether it wants determinism or forbids TF32:
// it drops the engines that it cannot use from cuDNN's list. The list must
// therefore cover every setting. It must also be short, because the framework
// may time every engine that is left.
struct Shortlist {
  // The best kernel for each of the four settings, in the ranking's order, and
  // then perhaps one that needs less workspace and is not much slower.
  std::vector<const v1::Candidate*> candidates;
  // The one of them that every setting can use, if there is one.
  const v1::Candidate* universal = nullptr;
};

// Calls `works` in the ranking's order, and only for kernels that would be
// listed.
Shortlist MakeShortlist(absl::Span<const v1::Candidate* const> ranking,
                        absl::FunctionRef<bool(const v1::Candidate&)> works);

// Whether `kernel` could stand in for the engine of `universal`, should the
// framework refuse that: it is of another engine, suits every setting, and
// needs no compiling.
bool CanStandIn(const v1::Candidate& kernel, const v1::Candidate& universal);

// The ranking's best kernel that can stand in for `universal`, is not far
// slower, and passes `works`. Null if there is none.
const v1::Candidate* FindStandIn(
    absl::Span<const v1::Candidate* const> ranking,
    const v1::Candidate& universal,
    absl::FunctionRef<bool(const v1::Candidate&)> works);

// An engine to list, and the rewrite that is to run behind it, if any.
struct Listed {
  const v1::Candidate* plain;
  const v1::Candidate* rewrite = nullptr;
};

// Adds the best rewrite of each setting to `list`, a shortlist of `decision`.
// Each goes before the kernels that it replaces, and those stay listed, for a
// job that lacks the rewrite's workspace. So an engine may be listed twice.
//
// A rewrite's carrier is the fastest kernel of the ranking that can carry it.
// That may be a slow one, as when only the rewrite gains from TF32. `works` is
// asked about each carrier, with its rewrite, before it is listed.
std::vector<Listed> AddRewrites(const v1::Decision& decision,
                                const Shortlist& list,
                                absl::FunctionRef<bool(const Listed&)> works);

}  // namespace tunerd::preload
