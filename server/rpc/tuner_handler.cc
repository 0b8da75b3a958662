#include "server/rpc/tuner_handler.h"

#include <functional>
#include <utility>

#include "base/proto_time.h"
#include "base/status.h"
#include "conv/problem.h"
#include "server/rpc/requests.h"
#include "tuner/search/sweep.h"

namespace tunerd {

// What Decide and Tune have in common, and the state of answering one.
struct TunerHandler::Call {
  uid_t user;
  const v1::Caller& caller;
  DecideOptions options;
  // The priority of its sweeps. Empty if it asks for none.
  std::optional<SweepQueue::Priority> priority;
  SweepRequest sweep;

  v1::Key key;  // Of the problem at hand.
  std::optional<absl::StatusOr<std::string>> cudnn_dir;  // See CudnnDir.
  std::vector<PendingCall::Item> items;

  Requester requester() const {
    return {user, std::hash<std::string>()(caller.id())};
  }
  bool tunes() const { return priority == SweepQueue::kTune; }
  bool waits() const { return tunes() || priority == SweepQueue::kWaiting; }
};

absl::StatusOr<std::shared_ptr<PendingCall>> TunerHandler::Decide(
    uid_t user, const v1::DecideRequest& request,
    v1::DecideResponse& response) {
  RETURN_IF_ERROR(CheckRequest(request));
  Call call{
      .user = user, .caller = request.caller(), .options = OptionsOf(request)};
  if (request.want_nearest())
    call.sweep.unless_nearest_fits = request.constraints();
  if (request.on_miss() == v1::ON_MISS_WAIT) {
    call.priority = SweepQueue::kWaiting;
    // A caller who takes rewrites and sets no limit has workspace to spare, and
    // should not wait for kernels that cannot win.
    call.sweep.wants_small_workspaces =
        !request.want_rewrites() ||
        request.constraints().has_max_workspace_bytes();
  } else if (request.on_miss() == v1::ON_MISS_BACKGROUND) {
    call.priority = SweepQueue::kBackground;
  }
  return AnswerAll(call, request.problems(), response);
}

absl::StatusOr<std::shared_ptr<PendingCall>> TunerHandler::Tune(
    uid_t user, const v1::TuneRequest& request, v1::DecideResponse& response) {
  RETURN_IF_ERROR(CheckRequest(request));
  Call call{.user = user,
            .caller = request.caller(),
            .options = {.constraints = request.constraints(),
                        .want_rewrites = request.want_rewrites()},
            .priority = SweepQueue::kTune,
            .sweep = {.from_tune = true,
                      .tries_all_of_mode_b = request.try_all_of_mode_b()}};
  if (request.again()) call.sweep.again_since = Clock::Wall().Now();
  if (request.effort() == v1::EFFORT_DEEP) {
    call.sweep.effort = v1::EFFORT_DEEP;
    call.sweep.budget = request.has_budget() ? FromProto(request.budget())
                                             : SweepOptions().budget;
  }
  return AnswerAll(call, request.problems(), response);
}

std::shared_ptr<PendingCall> TunerHandler::AnswerAll(
    Call& call, const Problems& problems, v1::DecideResponse& response) {
  *call.key.mutable_device() = inventory_.model();
  *call.key.mutable_cudnn() =
      inventory_.Complete(call.caller.cudnn().version());
  for (int index = 0; index < problems.size(); ++index) {
    v1::Decision& decision = *response.add_decisions();
    if (auto canonical = Canonicalize(problems[index]); !canonical.ok()) {
      decision = ErrorDecision(canonical.status());
    } else {
      *call.key.mutable_problem() = *std::move(canonical);
      if (!call.waits()) {
        decision = AnswerWithoutWaiting(call);
      } else if (auto answer = AnswerOrQueue(call, index)) {
        decision = *std::move(answer);
      }
    }
    parts_.stats.Count(decision);
  }
  response.set_allocated_device(call.key.release_device());
  response.set_allocated_cudnn(call.key.release_cudnn());
  if (call.items.empty()) return nullptr;
  return std::make_shared<PendingCall>(parts_, std::move(call.options),
                                       *call.priority, call.requester(),
                                       std::move(call.items));
}

// Finding the folder reads files, so it is done at most once for a call, and
// never for a hit.
const absl::StatusOr<std::string>& TunerHandler::CudnnDir(Call& call) {
  if (!call.cudnn_dir) {
    call.cudnn_dir =
        inventory_.FolderFor(call.key.cudnn(), call.caller.cudnn().dir());
    call.sweep.cudnn_dir = call.cudnn_dir->value_or("");
  }
  return *call.cudnn_dir;
}

v1::Decision TunerHandler::AnswerWithoutWaiting(Call& call) {
  const absl::StatusOr<KeyState> state =
      parts_.storage.Find(call.key, call.options.want_nearest);
  if (!state.ok()) return ErrorDecision(state.status());
  std::optional<v1::Decision> answer =
      DecideFrom(call.key, *state, call.options, v1::OUTCOME_HIT);
  if (!answer) {
    if (state->damage.ok()) return AnswerMiss(call);
    v1::Decision error = ErrorDecision(state->damage);
    error.set_due_for_sweep(true);
    return error;
  }
  answer->set_due_for_sweep(state->entry &&
                            answer->outcome() != v1::OUTCOME_PINNED &&
                            NeedsSweep(*state, call.sweep));
  return Serve(call, *std::move(answer));
}

std::optional<v1::Decision> TunerHandler::AnswerOrQueue(Call& call, int index) {
  const absl::StatusOr<KeyState> state =
      parts_.storage.Find(call.key, call.options.want_nearest);
  if (!state.ok()) return ErrorDecision(state.status());
  std::optional<v1::Decision> answer =
      DecideFrom(call.key, *state, call.options, v1::OUTCOME_HIT);
  if (answer && !call.tunes()) answer = Serve(call, *std::move(answer));

  std::optional<PlannedSweep> sweep =
      PlanSweep(*state, answer, call.sweep, remeasure_throttle_);
  if (sweep && CudnnDir(call).ok()) {
    sweep->request.cudnn_dir = *CudnnDir(call);
    call.items.push_back({index, call.key, *std::move(sweep)});
    return std::nullopt;
  }
  if (sweep && !sweep->fallback) return AnswerMiss(call);
  // This is how tune seeds a new tier, and picks up other machines' results.
  if (call.tunes()) parts_.storage.SyncLater(call.key);
  return answer;
}

v1::Decision TunerHandler::Serve(const Call& call, v1::Decision answer) {
  AttachPlans([&] { return parts_.storage.Plans(call.key); }, call.options,
              answer);
  parts_.storage.CountHit(call.key, answer);
  // Another machine may have swept this very size.
  if (answer.outcome() == v1::OUTCOME_NEAREST)
    parts_.storage.SyncLater(call.key);
  return answer;
}

v1::Decision TunerHandler::AnswerMiss(Call& call) {
  const absl::StatusOr<std::vector<v1::Key>> relatives =
      parts_.storage.cache().Relatives(call.key);
  if (!relatives.ok()) return ErrorDecision(relatives.status());
  v1::Decision miss = ExplainMiss(call.key, *relatives);
  // This caller must not wait, but the next may find the entry.
  if (parts_.storage.remote() != nullptr) {
    parts_.storage.SyncLater(call.key, call.options.want_nearest);
    absl::StrAppend(miss.mutable_message(), "; now asking the shared tier");
  }

  if (const absl::Status& dir = CudnnDir(call).status(); !dir.ok()) {
    return MissDecision(
        v1::MISS_REASON_CUDNN_UNAVAILABLE,
        miss.miss_reason() == v1::MISS_REASON_UNKNOWN
            ? std::string(dir.message())
            : absl::StrCat(miss.message(), "; ", dir.message()));
  }
  if (call.priority == SweepQueue::kBackground) {
    const auto submitted = parts_.queue.Submit(
        call.key, {.request = call.sweep, .caller = call.requester()});
    if (const auto* refusal = std::get_if<v1::Decision>(&submitted)) {
      return *refusal;
    }
    absl::StrAppend(miss.mutable_message(), "; queued until the GPU is free");
  }
  return miss;
}

}  // namespace tunerd
