#pragma once

#include <memory>

#include "client/preload/agent/backlog.h"
#include "client/preload/agent/graph_answer.h"
#include "client/resolver/resolver.h"

namespace tunerd::preload {

// Answers a heuristics query of the graph API. Null leaves the query to cuDNN.
std::unique_ptr<GraphAnswer> AnswerGraphQuery(Resolver& resolver,
                                              Backlog& backlog,
                                              const Cudnn& cudnn,
                                              const HeuristicsCall& call);

}  // namespace tunerd::preload
