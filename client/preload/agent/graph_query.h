#pragma once

#include <memory>

#include "client/preload/agent/graph_answer.h"
#include "client/preload/agent_api.h"
#include "client/resolver/resolver.h"

namespace tunerd::preload {

// HeuristicsReply, with an owner for the answer.
struct GraphReply {
  std::unique_ptr<GraphAnswer> answer;  // Null leaves the query to cuDNN.
  Usage* usage = nullptr;
};

// Answers a heuristics query of the graph API.
GraphReply AnswerGraphQuery(Resolver& resolver, const Cudnn& cudnn,
                            const HeuristicsCall& call);

}  // namespace tunerd::preload
