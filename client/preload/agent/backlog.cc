#include "client/preload/agent/backlog.h"

#include "client/preload/agent/shadow_problem.h"

namespace tunerd::preload {

void Backlog::Add(const ShadowGraph& graph) {
  const absl::MutexLock lock(&mutex_);
  graphs_.push_back(graph);
}

void Backlog::Log() {
  if (Resolver::InForkedChild()) return;
  const absl::MutexLock lock(&mutex_);
  for (const ShadowGraph& graph : graphs_) {
    const absl::StatusOr<v1::Problem> problem = ProblemOf(graph);
    if (problem.ok()) resolver_.LogUnasked(*problem);
  }
  graphs_.clear();
}

}  // namespace tunerd::preload
