// The shim's replacements for cuDNN's backend API. A descriptor that has no
// shadow, such as the plan of a fused graph, costs each call one lookup.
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

// Takes ownership of `engine`, and does nothing if it is null.
void AddEngineShadow(cudnnBackendDescriptor_t descriptor,
                     cudnnBackendDescriptorType_t type, ServedEngine* engine) {
  if (engine == nullptr) return;
  if (ShadowDescriptor* shadow = AddShadow(descriptor, type)) {
    shadow->engine = engine;
  } else {
    LoadedAgent().release_engine(engine);
  }
}

bool GiveResults(const GraphAnswer* answer, int64_t most, int64_t* count,
                 const cudnnBackendDescriptor_t* configs) {
  const ReentrancyGuard guard;
  const Agent& agent = LoadedAgent();
  const int64_t given = agent.results(answer, most, configs);
  if (given < 0) return false;
  if (count != nullptr) *count = given;
  for (int64_t i = 0; i < std::min(given, most); ++i) {
    AddEngineShadow(configs[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                    agent.engine_of(answer, i));
  }
  return true;
}

// The served configuration that the attribute gives to a plan, if it does.
const ShadowDescriptor* ServedConfigIn(const Attribute& attribute) {
  if (attribute.name != CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG ||
      attribute.type != CUDNN_TYPE_BACKEND_DESCRIPTOR || attribute.count != 1 ||
      attribute.values == nullptr) {
    return nullptr;
  }
  const ShadowDescriptor* config = FindShadow(
      *static_cast<const cudnnBackendDescriptor_t*>(attribute.values));
  return config != nullptr && config->type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR
             ? config
             : nullptr;
}

cudnnStatus_t SetServedConfig(const ShadowDescriptor& config,
                              const Attribute& attribute,
                              cudnnBackendDescriptor_t plan) {
  const ReentrancyGuard guard;
  const Agent& agent = LoadedAgent();
  const cudnnStatus_t status = agent.set_engine(
      config.engine,
      *static_cast<const cudnnBackendDescriptor_t*>(attribute.values), plan);
  // The program may destroy the configuration before it finalizes the plan.
  ServedEngine* engine = status == CUDNN_STATUS_SUCCESS
                             ? agent.copy_engine(config.engine)
                             : nullptr;
  RemoveShadow(plan);
  AddEngineShadow(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, engine);
  return status;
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
  if (const shim::ShadowDescriptor* config = shim::ServedConfigIn(attribute)) {
    return shim::SetServedConfig(*config, attribute, descriptor);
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
  if (shadow != nullptr &&
      shadow->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    if (shim::AnswerHeuristics(*shadow)) return CUDNN_STATUS_SUCCESS;
    shim::RemoveShadow(descriptor);
    const shim::ReentrancyGuard guard;
    return TUNERD_REAL(cudnnBackendFinalize)(descriptor);
  }
  const cudnnStatus_t status = TUNERD_REAL(cudnnBackendFinalize)(descriptor);
  if (status == CUDNN_STATUS_SUCCESS && shadow != nullptr &&
      shadow->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
      shadow->plan == nullptr) {
    const shim::ReentrancyGuard guard;
    shadow->plan = shim::LoadedAgent().plan_of(shadow->engine);
  }
  return status;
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
  const cudnnStatus_t status = TUNERD_REAL(cudnnBackendGetAttribute)(
      descriptor, attributeName, attributeType, requestedElementCount,
      elementCount, arrayOfElements);
  if (status == CUDNN_STATUS_SUCCESS && shadow != nullptr &&
      shadow->plan != nullptr &&
      attributeName == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE &&
      attributeType == CUDNN_TYPE_INT64 && requestedElementCount > 0 &&
      arrayOfElements != nullptr) {
    int64_t& bytes = *static_cast<int64_t*>(arrayOfElements);
    bytes = shim::LoadedAgent().report_workspace(shadow->plan, bytes);
  }
  return status;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle,
                                  cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  if (const shim::ShadowDescriptor* shadow = shim::FindShadow(executionPlan);
      shadow != nullptr && shadow->plan != nullptr) {
    const shim::ReentrancyGuard guard;
    const shim::ShadowDescriptor* pack = shim::FindShadow(variantPack);
    if (shim::LoadedAgent().execute(shadow->plan, handle,
                                    pack != nullptr ? &pack->pack : nullptr)) {
      return CUDNN_STATUS_SUCCESS;
    }
  }
  return TUNERD_REAL(cudnnBackendExecute)(handle, executionPlan, variantPack);
}
