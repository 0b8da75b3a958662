#pragma once

#include <memory>

#include "client/advisor.h"
#include "client/preload/backlog.h"
#include "client/preload/graph_answer.h"

namespace tunerd::preload {

// Null leaves the query to cuDNN.
std::unique_ptr<GraphAnswer> AnswerGraphQuery(Advisor& advisor,
                                              Backlog& backlog,
                                              const Cudnn& cudnn,
                                              const HeuristicsCall& call);

}  // namespace tunerd::preload
