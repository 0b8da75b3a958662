#include "client/preload/agent/graph_answer.h"

#include <algorithm>

#include "base/status.h"

namespace tunerd::preload {

absl::StatusOr<int64_t> GraphAnswer::Fill(
    absl::Span<const cudnnBackendDescriptor_t> configs) const {
  size_t filled = 0;
  for (; filled < std::min(configs.size(), served_.size()); ++filled) {
    const ConfigParts& parts = served_[filled].parts;
    Descriptor theirs =
        Descriptor::Borrow(parts.engine.cudnn(), configs[filled]);
    RETURN_IF_ERROR(Configure(parts, theirs));
  }
  for (const Descriptor& heuristic : heuristics_) {
    const auto rest = configs.subspan(filled);
    if (rest.empty()) break;
    ASSIGN_OR_RETURN(
        const int64_t count,
        heuristic.GetRaw(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                         CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(rest),
                         const_cast<cudnnBackendDescriptor_t*>(rest.data())));
    filled += std::min<size_t>(count, rest.size());
  }
  return filled;
}

absl::StatusOr<int64_t> GraphAnswer::Count() const {
  int64_t total = std::ssize(served_);
  for (const Descriptor& heuristic : heuristics_) {
    ASSIGN_OR_RETURN(
        const int64_t count,
        heuristic.GetRaw(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                         CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
    total += count;
  }
  return total;
}

const ServedEngine& GraphAnswer::EngineAt(size_t index) const {
  return index < served_.size() ? served_[index].engine : unranked_;
}

}  // namespace tunerd::preload
