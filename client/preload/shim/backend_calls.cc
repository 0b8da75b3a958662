// The shim's replacements for cuDNN's backend API. cudnnBackendExecute is not
// among them, and a variant pack's calls cost one lookup each.
#include <algorithm>

#include "client/preload/shim/attributes.h"
#include "client/preload/shim/loader.h"
#include "client/preload/shim/real.h"

namespace tunerd::preload {
namespace {

// Whether the agent now has the heuristics' results, in cuDNN's place.
bool AnswerHeuristics(ShadowDescriptor& heuristics) {
  if (heuristics.answer != nullptr) return true;
  const ShadowDescriptor* graph = FindShadow(heuristics.asked_graph);
  if (graph == nullptr || graph->serial != heuristics.asked_serial ||
      graph->graph.handle == nullptr) {
    return false;
  }
  const ReentrancyGuard inside;
  const Agent* agent = LoadAgent();
  if (agent == nullptr) return false;
  const HeuristicsCall call = {&graph->graph, heuristics.asked_graph,
                               graph->serial, heuristics.mode};
  heuristics.answer = agent->answer(&call);
  return heuristics.answer != nullptr;
}

bool GiveResults(const GraphAnswer* answer, int64_t most, int64_t* count,
                 const cudnnBackendDescriptor_t* configs) {
  const ReentrancyGuard inside;
  const Agent& agent = LoadedAgent();
  const int64_t given = agent.results(answer, most, configs);
  if (given < 0) return false;
  if (count != nullptr) *count = given;
  for (int64_t i = 0; i < std::min(given, most); ++i) {
    LoadablePlan* stored = agent.plan_of(answer, i);
    if (stored == nullptr) continue;
    if (ShadowDescriptor* note =
            AddShadow(configs[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)) {
      note->stored_plan = stored;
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
  // The address may be that of one that was destroyed behind the shim's back.
  shim::Forget(*descriptor);
  if (!shim::ReentrancyGuard::Now())
    shim::NoteCreation(*descriptor, descriptorType);
  return status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(
    cudnnBackendDescriptor_t descriptor) {
  // First, because another thread can be given the address at once.
  shim::Forget(descriptor);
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
  if (shim::ShadowDescriptor* note = shim::FindShadow(descriptor);
      note != nullptr && (status != CUDNN_STATUS_SUCCESS ||
                          !shim::NoteAttribute(*note, attribute))) {
    shim::Forget(descriptor);
  }
  return status;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  shim::ShadowDescriptor* note = shim::FindShadow(descriptor);
  if (note == nullptr || note->type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    return TUNERD_REAL(cudnnBackendFinalize)(descriptor);
  }
  if (shim::AnswerHeuristics(*note)) return CUDNN_STATUS_SUCCESS;
  shim::Forget(descriptor);
  const shim::ReentrancyGuard inside;
  return TUNERD_REAL(cudnnBackendFinalize)(descriptor);
}

cudnnStatus_t cudnnBackendGetAttribute(
    cudnnBackendDescriptor_t descriptor,
    cudnnBackendAttributeName_t attributeName,
    cudnnBackendAttributeType_t attributeType, int64_t requestedElementCount,
    int64_t* elementCount, void* arrayOfElements) {
  const shim::ShadowDescriptor* note = shim::FindShadow(descriptor);
  const auto* nested = static_cast<cudnnBackendDescriptor_t*>(arrayOfElements);
  const int64_t nested_count =
      attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR && nested != nullptr
          ? std::max<int64_t>(requestedElementCount, 0)
          : 0;
  // cuDNN is about to overwrite them.
  std::for_each_n(nested, nested_count, shim::Forget);

  if (note != nullptr && note->answer != nullptr) {
    if (attributeName == CUDNN_ATTR_ENGINEHEUR_RESULTS &&
        attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR &&
        shim::GiveResults(note->answer, nested_count, elementCount, nested)) {
      return CUDNN_STATUS_SUCCESS;
    }
    // For anything else cuDNN needs the finalizing that it was spared.
    const shim::ReentrancyGuard inside;
    TUNERD_REAL(cudnnBackendFinalize)(descriptor);
  }
  return TUNERD_REAL(cudnnBackendGetAttribute)(
      descriptor, attributeName, attributeType, requestedElementCount,
      elementCount, arrayOfElements);
}
