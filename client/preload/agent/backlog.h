#pragma once

#include <vector>

#include "absl/synchronization/mutex.h"
#include "client/preload/agent_api.h"
#include "client/resolver/resolver.h"

namespace tunerd::preload {

// Graphs that were not worth asking about, and that the job's log still lacks.
// Between two of cuDNN's heuristic queries the processor's caches are cold, so
// logging each at once would slow a step down by a tenth. Thread-safe.
class Backlog {
 public:
  explicit Backlog(Resolver& resolver) : resolver_(resolver) {}

  void Add(const ShadowGraph& graph);
  // Does nothing in a forked child, whose parent will.
  void Log();

 private:
  Resolver& resolver_;
  absl::Mutex mutex_;
  std::vector<ShadowGraph> graphs_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tunerd::preload
