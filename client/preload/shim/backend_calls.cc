// The shim's replacements for cuDNN's backend API. cudnnBackendExecute is not
// among them, and a variant pack's calls cost one lookup each.
#include <algorithm>

#include "client/preload/shim/attributes.h"
#include "client/preload/shim/loader.h"
#include "client/preload/shim/real.h"

namespace tunerd::preload {
namespace {

// Asks the agent to answer in place of cuDNN's heuristic. Returns whether it
// did.
bool AnswerHeuristics(ShadowDescriptor& heuristics) {
  if (heuristics.answer != nullptr) return true;
  const ShadowDescriptor* graph = FindShadow(heuristics.asked_graph);
  if (graph == nullptr || graph->serial != heuristics.asked_serial ||
      graph->graph.handle == nullptr) {
    return false;
  }
  const ReentrancyGuard guard;
  const Agent* agent = LoadAgent();
  if (agent == nullptr) return false;
  const HeuristicsCall call = {&graph->graph, heuristics.asked_graph,
                               graph->serial, heuristics.mode};
  heuristics.answer = agent->answer(&call);
  return heuristics.answer != nullptr;
}

bool GiveResults(const GraphAnswer* answer, int64_t most, int64_t* count,
                 const cudnnBackendDescriptor_t* configs) {
  const ReentrancyGuard guard;
  const Agent& agent = LoadedAgent();
  const int64_t given = agent.results(answer, most, configs);
  if (given < 0) return false;
  if (count != nullptr) *count = given;
  for (int64_t i = 0; i < std::min(given, most); ++i) {
    LoadablePlan* stored = agent.plan_of(answer, i);
    if (stored == nullptr) continue;
    if (ShadowDescriptor* shadow =
            AddShadow(configs[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)) {
      shadow->stored_plan = stored;
    } else {
      agent.release_plan(stored);
    }
  }
  return true;
}

const LoadablePlan* StoredPlanIn(const Attribute& attribute) {
  if (attribute.name != CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG ||
      attribute.type != CUDNN_TYPE_BACKEND_DESCRIPTOR || attribute.count != 1 ||
      attribute.values == nullptr) {
    return nullptr;
  }
  const ShadowDescriptor* config = FindShadow(
      *static_cast<const cudnnBackendDescriptor_t*>(attribute.values));
  return config != nullptr ? config->stored_plan : nullptr;
}

}  // namespace
}  // namespace tunerd::preload

namespace shim = tunerd::preload;

cudnnStatus_t cudnnBackendCreateDescriptor(
    cudnnBackendDescriptorType_t descriptorType,
    cudnnBackendDescriptor_t* descriptor) {
  const cudnnStatus_t status =
      TUNERD_REAL(cudnnBackendCreateDescriptor)(descriptorType, descriptor);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  // cuDNN may reuse the address of a descriptor that was destroyed without
  // passing through the shim.
  shim::RemoveShadow(*descriptor);
  if (!shim::ReentrancyGuard::Active())
    shim::RecordCreation(*descriptor, descriptorType);
  return status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(
    cudnnBackendDescriptor_t descriptor) {
  // Remove the shadow first: once the descriptor is destroyed, another thread
  // may be given its address.
  shim::RemoveShadow(descriptor);
  return TUNERD_REAL(cudnnBackendDestroyDescriptor)(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(
    cudnnBackendDescriptor_t descriptor,
    cudnnBackendAttributeName_t attributeName,
    cudnnBackendAttributeType_t attributeType, int64_t elementCount,
    const void* arrayOfElements) {
  const shim::Attribute attribute = {attributeName, attributeType, elementCount,
                                     arrayOfElements};
  // cuDNN refuses a plan that has both a configuration and a stored form.
  if (const shim::LoadablePlan* stored = shim::StoredPlanIn(attribute)) {
    return shim::LoadedAgent().set_plan(stored, descriptor);
  }
  const cudnnStatus_t status = TUNERD_REAL(cudnnBackendSetAttribute)(
      descriptor, attributeName, attributeType, elementCount, arrayOfElements);
  if (shim::ShadowDescriptor* shadow = shim::FindShadow(descriptor);
      shadow != nullptr && (status != CUDNN_STATUS_SUCCESS ||
                            !shim::RecordAttribute(*shadow, attribute))) {
    shim::RemoveShadow(descriptor);
  }
  return status;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  shim::ShadowDescriptor* shadow = shim::FindShadow(descriptor);
  if (shadow == nullptr ||
      shadow->type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    return TUNERD_REAL(cudnnBackendFinalize)(descriptor);
  }
  if (shim::AnswerHeuristics(*shadow)) return CUDNN_STATUS_SUCCESS;
  shim::RemoveShadow(descriptor);
  const shim::ReentrancyGuard guard;
  return TUNERD_REAL(cudnnBackendFinalize)(descriptor);
}

cudnnStatus_t cudnnBackendGetAttribute(
    cudnnBackendDescriptor_t descriptor,
    cudnnBackendAttributeName_t attributeName,
    cudnnBackendAttributeType_t attributeType, int64_t requestedElementCount,
    int64_t* elementCount, void* arrayOfElements) {
  const shim::ShadowDescriptor* shadow = shim::FindShadow(descriptor);
  const auto* nested = static_cast<cudnnBackendDescriptor_t*>(arrayOfElements);
  const int64_t nested_count =
      attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR && nested != nullptr
          ? std::max<int64_t>(requestedElementCount, 0)
          : 0;
  // cuDNN is about to overwrite them.
  std::for_each_n(nested, nested_count, shim::RemoveShadow);

  if (shadow != nullptr && shadow->answer != nullptr) {
    if (attributeName == CUDNN_ATTR_ENGINEHEUR_RESULTS &&
        attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR &&
        shim::GiveResults(shadow->answer, nested_count, elementCount, nested)) {
      return CUDNN_STATUS_SUCCESS;
    }
    // cuDNN answers any other attribute, and needs the finalize that was
    // skipped.
    const shim::ReentrancyGuard guard;
    TUNERD_REAL(cudnnBackendFinalize)(descriptor);
  }
  return TUNERD_REAL(cudnnBackendGetAttribute)(
      descriptor, attributeName, attributeType, requestedElementCount,
      elementCount, arrayOfElements);
}
