#include "client/preload/agent/graph_answer.h"

#include <algorithm>

#include "base/status.h"

namespace tunerd::preload {

cudnnStatus_t LoadablePlan::SetOn(cudnnBackendDescriptor_t plan) const {
  // Frameworks set the handle only on the graph. A loaded plan has no graph,
  // and would crash without a handle of its own.
  const cudnnStatus_t status = cudnn->BackendSetAttribute(
      plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  return cudnn->BackendSetAttribute(
      plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
      static_cast<int64_t>(json->size() + 1), json->c_str());
}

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

const LoadablePlan* GraphAnswer::PlanOf(size_t index) const {
  if (index >= served_.size() || !served_[index].plan) return nullptr;
  return &*served_[index].plan;
}

}  // namespace tunerd::preload
