// The agent's entry points. An exception, which can only be std::bad_alloc,
// must not reach the shim.
#include <algorithm>
#include <cstring>
#include <new>

#include "base/release.h"
#include "client/cudnn/cudnn_device.h"
#include "client/preload/agent/graph_query.h"
#include "client/preload/agent/search_query.h"
#include "client/preload/agent_api.h"

namespace tunerd::preload {
namespace {

// Never destroyed: other threads may be convolving while the process exits.
Resolver& JobResolver() {
  static Resolver& resolver = *new Resolver(ReadClientSettings());
  return resolver;
}

HeuristicsReply ReplyOrNothing(const HeuristicsCall* call) try {
  if (!ProcessCudnn().ok()) return {};
  GraphReply reply = AnswerGraphQuery(JobResolver(), **ProcessCudnn(), *call);
  return {reply.answer.release(), reply.usage};
} catch (...) {
  return {};
}

int64_t FillResults(const GraphAnswer* answer, int64_t most,
                    const cudnnBackendDescriptor_t* configs) try {
  if (most == 0) return answer->Count().value_or(-1);
  return answer->Fill({configs, static_cast<size_t>(most)}).value_or(-1);
} catch (...) {
  return -1;
}

ServedEngine* CopyOfEngine(const ServedEngine* engine) {
  return engine != nullptr ? new (std::nothrow) ServedEngine(*engine) : nullptr;
}

ServedPlan* PlanOrNull(const ServedEngine* engine) try {
  return new ServedPlan(*engine);
} catch (...) {
  return nullptr;
}

bool ExecuteOrFalse(ServedPlan* plan, cudnnHandle_t handle,
                    const ShadowPack* pack) try {
  return plan->Execute(handle, pack);
} catch (...) {
  return false;
}

int SearchOrZero(const SearchCall* call, int most, SearchResult* results) try {
  if (!ProcessCudnn().ok()) return 0;
  const absl::StatusOr<std::vector<SearchResult>> found =
      AnswerSearchQuery(JobResolver(), **ProcessCudnn(), *call, most);
  if (!found.ok()) return -1;
  std::ranges::copy(*found, results);
  return static_cast<int>(found->size());
} catch (...) {
  return 0;
}

constexpr Agent kAgent = {
    .answer = ReplyOrNothing,
    .results = FillResults,
    .release_answer = [](GraphAnswer* answer) { delete answer; },
    .engine_of =
        [](const GraphAnswer* answer, int64_t index) {
          return CopyOfEngine(&answer->EngineAt(index));
        },
    .set_engine =
        [](const ServedEngine* engine, cudnnBackendDescriptor_t config,
           cudnnBackendDescriptor_t plan) {
          return engine->SetOn(config, plan);
        },
    .copy_engine = CopyOfEngine,
    .release_engine = [](ServedEngine* engine) { delete engine; },
    .plan_of = PlanOrNull,
    .report_workspace =
        [](ServedPlan* plan, int64_t own_bytes) {
          return plan->ReportWorkspace(own_bytes);
        },
    .execute = ExecuteOrFalse,
    .release_plan = [](ServedPlan* plan) { delete plan; },
    .search = SearchOrZero};

}  // namespace
}  // namespace tunerd::preload

const tunerd::preload::Agent* tunerd_preload_agent(const char* release) {
  return std::strcmp(release, tunerd::Release()) == 0 ? &tunerd::preload::kAgent
                                                      : nullptr;
}
