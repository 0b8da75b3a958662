// Answers the legacy API's Find, FindEx and _v7 calls.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "client/preload/agent_api.h"
#include "client/resolver/resolver.h"
#include "dnn/library.h"

namespace tunerd::preload {

// Returns up to `most` results, fastest first. Each later one needs less
// workspace than all before it, or is deterministic and needs less than the
// deterministic ones before it. Unless `most` is 1, at least one is
// deterministic. An empty list leaves the call to cuDNN. An error fails it.
absl::StatusOr<std::vector<SearchResult>> AnswerSearchQuery(
    Resolver& resolver, const Cudnn& cudnn, const SearchCall& call, int most);

}  // namespace tunerd::preload
