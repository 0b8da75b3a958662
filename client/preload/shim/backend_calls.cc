// The shim's replacements for cuDNN's backend API. A descriptor that has no
// shadow, such as the plan of a fused graph, costs each call one lookup.
#include <algorithm>

#include "client/preload/shim/attributes.h"
#include "client/preload/shim/cudnn_lookup.h"
#include "client/preload/shim/loader.h"
#include "client/preload/shim/real.h"

namespace tunerd::preload {
namespace {

// Asks the agent to answer in place of cuDNN's heuristic. Returns whether it
// did.
bool AnswerHeuristics(ShadowDescriptor& heuristics) {
  if (heuristics.asked) return heuristics.answer != nullptr;
  heuristics.asked = true;
  const ShadowDescriptor* graph = FindShadow(heuristics.asked_graph);
  if (graph == nullptr || graph->serial != heuristics.asked_serial ||
      graph->graph.handle == nullptr) {
    return false;
  }
  const ReentrancyGuard guard;
  const Agent* agent = LoadAgent();
  if (agent == nullptr) return false;
  const HeuristicsCall call = {&graph->graph, heuristics.asked_graph,
                               graph->serial, heuristics.mode,
                               FinalizingFramework()};
  const HeuristicsReply reply = agent->answer(&call);
  heuristics.answer = reply.answer;
  heuristics.usage = reply.usage;
  return heuristics.answer != nullptr;
}

// For a configuration or a plan. Takes ownership of `engine`. Either of the
// pointers may be null.
void AddEngineShadow(cudnnBackendDescriptor_t descriptor,
                     cudnnBackendDescriptorType_t type, ServedEngine* engine,
                     Usage* usage) {
  if (engine == nullptr && usage == nullptr) return;
  if (ShadowDescriptor* shadow = AddShadow(descriptor, type)) {
    shadow->engine = engine;
    shadow->usage = usage;
  } else if (engine != nullptr) {
    LoadedAgent().release_engine(engine);
  }
}

// `count` of `configs` have just been filled with the results of `heuristics`.
void AddConfigShadows(const ShadowDescriptor& heuristics, int64_t count,
                      const cudnnBackendDescriptor_t* configs) {
  for (int64_t i = 0; i < count; ++i) {
    AddEngineShadow(configs[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                    heuristics.answer != nullptr
                        ? LoadedAgent().engine_of(heuristics.answer, i)
                        : nullptr,
                    heuristics.usage);
  }
}

bool GiveResults(const ShadowDescriptor& heuristics, int64_t most,
                 int64_t* count, const cudnnBackendDescriptor_t* configs) {
  const ReentrancyGuard guard;
  const int64_t given = LoadedAgent().results(heuristics.answer, most, configs);
  if (given < 0) return false;
  if (count != nullptr) *count = given;
  AddConfigShadows(heuristics, std::min(given, most), configs);
  return true;
}

// The shadow of the configuration that the attribute gives to a plan, if any.
const ShadowDescriptor* ConfigShadowIn(const Attribute& attribute) {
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

// `plan` has just been given `config`. It gets a copy, because the program may
// destroy the configuration first.
void AddPlanShadow(const ShadowDescriptor& config,
                   cudnnBackendDescriptor_t plan) {
  ServedEngine* engine = LoadedAgent().copy_engine(config.engine);
  Usage* usage = config.usage;
  RemoveShadow(plan);
  AddEngineShadow(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, engine, usage);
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
  const shim::ShadowDescriptor* config = shim::ConfigShadowIn(attribute);
  const cudnnStatus_t status =
      config != nullptr && config->engine != nullptr
          ? shim::LoadedAgent().set_engine(
                config->engine,
                *static_cast<const cudnnBackendDescriptor_t*>(arrayOfElements),
                descriptor)
          : TUNERD_REAL(cudnnBackendSetAttribute)(descriptor, attributeName,
                                                  attributeType, elementCount,
                                                  arrayOfElements);
  if (config != nullptr && status == CUDNN_STATUS_SUCCESS) {
    shim::AddPlanShadow(*config, descriptor);
  } else if (shim::ShadowDescriptor* shadow = shim::FindShadow(descriptor);
             shadow != nullptr &&
             (status != CUDNN_STATUS_SUCCESS ||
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
    const shim::ReentrancyGuard guard;
    return TUNERD_REAL(cudnnBackendFinalize)(descriptor);
  }
  const cudnnStatus_t status = TUNERD_REAL(cudnnBackendFinalize)(descriptor);
  if (status == CUDNN_STATUS_SUCCESS && shadow != nullptr &&
      shadow->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
      shadow->engine != nullptr && shadow->plan == nullptr) {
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

  const bool wants_results = attributeName == CUDNN_ATTR_ENGINEHEUR_RESULTS &&
                             attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  if (shadow != nullptr && shadow->answer != nullptr) {
    if (wants_results &&
        shim::GiveResults(*shadow, nested_count, elementCount, nested)) {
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
  if (status != CUDNN_STATUS_SUCCESS || shadow == nullptr) return status;
  if (wants_results && shadow->answer == nullptr && elementCount != nullptr) {
    shim::AddConfigShadows(*shadow, std::min(*elementCount, nested_count),
                           nested);
  }
  if (shadow->plan != nullptr &&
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
  const shim::ShadowDescriptor* shadow = shim::FindShadow(executionPlan);
  if (shadow != nullptr && shadow->usage != nullptr)
    ++shadow->usage->executions;
  if (shadow != nullptr && shadow->plan != nullptr) {
    const shim::ReentrancyGuard guard;
    const shim::ShadowDescriptor* pack = shim::FindShadow(variantPack);
    if (shim::LoadedAgent().execute(shadow->plan, handle,
                                    pack != nullptr ? &pack->pack : nullptr)) {
      return CUDNN_STATUS_SUCCESS;
    }
  }
  return TUNERD_REAL(cudnnBackendExecute)(handle, executionPlan, variantPack);
}
