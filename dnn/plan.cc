#include "dnn/plan.h"

#include <cstring>

#include "base/status.h"
#include "dnn/engines.h"

namespace tunerd {
namespace {

// A loaded plan has no graph to take its handle from, and crashes without one.
Descriptor NewPlan(const Cudnn& cudnn, const Target& target) {
  Descriptor plan(cudnn, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  if (target.handle != nullptr) {
    plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE,
             target.handle);
  }
  if (target.device) {
    plan.Nest(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, {*target.device});
  }
  return plan;
}

absl::StatusOr<ExecutionPlan> FinalizePlan(Descriptor& plan) {
  RETURN_IF_ERROR(plan.Finalize("the execution plan"));
  ASSIGN_OR_RETURN(const int64_t bytes,
                   plan.GetInt(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  return ExecutionPlan{plan, static_cast<uint64_t>(bytes)};
}

}  // namespace

absl::StatusOr<ExecutionPlan> BuildPlan(const Target& target,
                                        const Descriptor& config) {
  return FinalizePlan(
      NewPlan(config.cudnn(), target)
          .Nest(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {config}));
}

absl::StatusOr<ExecutionPlan> BuildPlan(const Graph& graph,
                                        const v1::Engine& engine) {
  Descriptor config(graph.descriptor.cudnn(),
                    CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  RETURN_IF_ERROR(Configure(graph, engine, config));
  return BuildPlan(graph.target, config);
}

absl::StatusOr<std::string> SerializePlan(const ExecutionPlan& plan) {
  constexpr auto kJson = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
  ASSIGN_OR_RETURN(const int64_t size,
                   plan.descriptor.GetRaw(kJson, CUDNN_TYPE_CHAR, 0, nullptr));
  std::string json(size, '\0');
  RETURN_IF_ERROR(
      plan.descriptor.GetRaw(kJson, CUDNN_TYPE_CHAR, size, json.data())
          .status());
  json.resize(std::strlen(json.c_str()));
  return json;
}

absl::StatusOr<ExecutionPlan> LoadPlan(const Cudnn& cudnn, const Target& target,
                                       const std::string& json) {
  return FinalizePlan(NewPlan(cudnn, target)
                          .SetRaw(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION,
                                  CUDNN_TYPE_CHAR, json.size() + 1,
                                  json.c_str()));
}

absl::Status Execute(const ExecutionPlan& plan, cudnnHandle_t handle,
                     const Buffers& buffers, const v1::TensorUids& uids) {
  const Cudnn& cudnn = plan.descriptor.cudnn();
  void* const pointers[] = {buffers.x, buffers.w, buffers.y};
  Descriptor pack(cudnn, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  RETURN_IF_ERROR(pack.SetInts(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS,
                               {uids.x(), uids.w(), uids.y()})
                      .SetRaw(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                              CUDNN_TYPE_VOID_PTR, std::size(pointers),
                              pointers)
                      .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE,
                           CUDNN_TYPE_VOID_PTR, buffers.workspace)
                      .Finalize("the variant pack"));
  return cudnn.Check(
      cudnn.BackendExecute(handle, plan.descriptor.get(), pack.get()),
      "executing the plan");
}

}  // namespace tunerd
