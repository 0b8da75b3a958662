#include "rewrite/gpu/executor.h"

#include "base/status.h"
#include "conv/choice.h"
#include "conv/problem.h"
#include "dnn/engines.h"

namespace tunerd::rewrite {
namespace {

// Callers take Unimplemented to mean that they should try another kernel.
absl::StatusOr<Schedule> ScheduleOrRefusal(const v1::Problem& problem,
                                           const v1::Recipe& recipe) {
  absl::StatusOr<Schedule> schedule = Schedule::Create(problem, recipe);
  if (schedule.ok()) return schedule;
  return absl::UnimplementedError(schedule.status().message());
}

}  // namespace

absl::StatusOr<Executor> Executor::Build(const Cudnn& cudnn,
                                         const Target& target,
                                         const v1::Problem& problem,
                                         const v1::Choice& choice) {
  ASSIGN_OR_RETURN(Schedule schedule,
                   ScheduleOrRefusal(problem, choice.rewrite().recipe()));
  ASSIGN_OR_RETURN(const Graph graph, BuildGraph(cudnn, target, schedule.inner,
                                                 choice.compute_type()));
  Descriptor config(cudnn, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  RETURN_IF_ERROR(Configure(graph, EngineOf(choice), config));
  ASSIGN_OR_RETURN(v1::Notes notes, ReadNotes(graph, config));
  ASSIGN_OR_RETURN(ExecutionPlan plan, BuildPlan(target, config));

  Executor executor(std::move(schedule), std::move(plan), std::move(notes));
  for (const Schedule::Copy& copy : executor.schedule_.packs) {
    ASSIGN_OR_RETURN(const Copier copier, Copier::Load(copy.launch));
    executor.packs_.push_back(copier);
  }
  if (const std::optional<Schedule::Copy>& copy = executor.schedule_.unpack) {
    ASSIGN_OR_RETURN(executor.unpack_, Copier::Load(copy->launch));
  }
  return executor;
}

absl::Status Executor::Execute(cudnnHandle_t handle,
                               const Buffers& buffers) const {
  char* const workspace = static_cast<char*>(buffers.workspace);
  if ((workspace == nullptr && workspace_bytes() > 0) ||
      reinterpret_cast<uintptr_t>(workspace) % kMaxAlignment != 0) {
    return absl::InvalidArgumentError(
        "a rewrite needs a workspace aligned to 16 bytes");
  }
  const Cudnn& cudnn = plan_.descriptor.cudnn();
  cudaStream_t stream = nullptr;
  RETURN_IF_ERROR(
      cudnn.Check(cudnn.GetStream(handle, &stream), "the handle's stream"));

  const Addresses outer = {buffers.x, buffers.w, buffers.y};
  const auto enqueue = [&](const Copier& copier, const Schedule::Copy& copy) {
    return copier.Enqueue(stream, outer[copy.role], workspace + copy.offset);
  };
  for (size_t i = 0; i < packs_.size(); ++i) {
    RETURN_IF_ERROR(enqueue(packs_[i], schedule_.packs[i]));
  }
  const Addresses inner = schedule_.InnerAddresses(outer, workspace);
  RETURN_IF_ERROR(tunerd::Execute(
      plan_, handle,
      {inner[kX], inner[kW], inner[kY], workspace + schedule_.temporary_bytes,
       plan_.workspace_bytes}));
  return unpack_ ? enqueue(*unpack_, *schedule_.unpack) : absl::OkStatus();
}

absl::StatusOr<Graph> BuildInnerGraph(const Cudnn& cudnn, const Target& target,
                                      const v1::Problem& problem,
                                      const v1::Recipe& recipe,
                                      v1::DataType compute_type) {
  ASSIGN_OR_RETURN(const Schedule schedule, ScheduleOrRefusal(problem, recipe));
  return BuildGraph(cudnn, target, schedule.inner, compute_type);
}

}  // namespace tunerd::rewrite
