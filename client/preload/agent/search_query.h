// The agent's side of the legacy API.
#pragma once

#include <vector>

#include "client/preload/agent_api.h"
#include "client/resolver/resolver.h"
#include "dnn/library.h"

namespace tunerd::preload {

// Up to `most` results, fastest first, each with less workspace than those
// before it or than the deterministic ones before it. Unless `most` is 1, one
// is deterministic. None leaves the call to cuDNN.
std::vector<SearchResult> AnswerSearchQuery(Resolver& resolver,
                                            const Cudnn& cudnn,
                                            const SearchCall& call, int most);

}  // namespace tunerd::preload
