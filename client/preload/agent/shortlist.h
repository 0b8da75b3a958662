#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd::preload {

// A framework does not tell cuDNN whether it wants determinism or forbids TF32:
// it drops what it cannot use from the list. And it may run all that is left,
// so a list must be short.
struct Shortlist {
  // The best kernel for each of the four settings, in the ranking's order, and
  // then perhaps one that needs less workspace at a modest price.
  std::vector<const v1::Candidate*> candidates;
  // The one of them that every setting can use, if there is one.
  const v1::Candidate* universal = nullptr;
};

// `works` is asked, in order, only about those that would be listed.
Shortlist MakeShortlist(absl::Span<const v1::Candidate* const> ranking,
                        absl::FunctionRef<bool(const v1::Candidate&)> works);

}  // namespace tunerd::preload
