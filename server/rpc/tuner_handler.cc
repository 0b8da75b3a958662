#include "server/rpc/tuner_handler.h"

#include <functional>
#include <utility>

#include "base/proto_time.h"
#include "base/status.h"
#include "conv/problem.h"
#include "server/rpc/requests.h"
#include "server/storage/denials.h"

namespace tunerd {

// What Decide and Tune have in common, and the state of answering one.
struct TunerHandler::Call {
  const v1::Caller& caller;
  Question question;
  // Of the sweeps that it asks for, if it does.
  std::optional<SweepQueue::Priority> priority;
  Demand demand;

  v1::Key key;  // Of the problem at hand.
  std::optional<absl::StatusOr<std::string>> cudnn_dir;  // See CudnnDir.
  std::vector<Wait::Item> items;

  uint64_t caller_hash() const { return std::hash<std::string>()(caller.id()); }
  bool tunes() const { return priority == SweepQueue::kTune; }
  bool waits() const { return tunes() || priority == SweepQueue::kWaiting; }
};

absl::StatusOr<std::shared_ptr<Wait>> TunerHandler::Decide(
    const v1::DecideRequest& request, v1::DecideResponse& response) {
  RETURN_IF_ERROR(CheckRequest(request));
  Call call{.caller = request.caller(),
            .question = {request.constraints(), request.want_alternatives()}};
  if (request.has_plan_uids()) call.question.plan_uids = request.plan_uids();
  if (request.on_miss() == v1::ON_MISS_WAIT) {
    call.priority = SweepQueue::kWaiting;
  } else if (request.on_miss() == v1::ON_MISS_BACKGROUND) {
    call.priority = SweepQueue::kBackground;
  }
  return AnswerAll(call, request.problems(), response);
}

absl::StatusOr<std::shared_ptr<Wait>> TunerHandler::Tune(
    const v1::TuneRequest& request, v1::DecideResponse& response) {
  RETURN_IF_ERROR(CheckRequest(request));
  Call call{.caller = request.caller(),
            .question = {request.constraints()},
            .priority = SweepQueue::kTune};
  if (request.again()) call.demand.since = Clock::Wall().Now();
  if (request.effort() == v1::EFFORT_DEEP) {
    call.demand.effort = v1::EFFORT_DEEP;
    call.demand.budget = request.has_budget() ? FromProto(request.budget())
                                              : SweepOptions().budget;
  }
  return AnswerAll(call, request.problems(), response);
}

std::shared_ptr<Wait> TunerHandler::AnswerAll(Call& call,
                                              const Problems& problems,
                                              v1::DecideResponse& response) {
  *call.key.mutable_device() = inventory_.model();
  *call.key.mutable_cudnn() =
      inventory_.Complete(call.caller.cudnn().version());
  for (int index = 0; index < problems.size(); ++index) {
    v1::Decision& decision = *response.add_decisions();
    if (auto canonical = Canonicalize(problems[index]); !canonical.ok()) {
      decision = ErrorDecision(canonical.status());
    } else {
      *call.key.mutable_problem() = *std::move(canonical);
      if (auto answer = Answer(call, index)) decision = *std::move(answer);
    }
    parts_.stats.Count(decision);
  }
  response.set_allocated_device(call.key.release_device());
  response.set_allocated_cudnn(call.key.release_cudnn());
  if (call.items.empty()) return nullptr;
  return std::make_shared<Wait>(parts_, std::move(call.question),
                                *call.priority, call.caller_hash(),
                                std::move(call.items));
}

// Looks at files, so it is found once, and only for a call that has a miss.
const absl::StatusOr<std::string>& TunerHandler::CudnnDir(Call& call) {
  if (!call.cudnn_dir) {
    call.cudnn_dir =
        inventory_.FolderFor(call.key.cudnn(), call.caller.cudnn().dir());
    call.demand.cudnn_dir = call.cudnn_dir->value_or("");
  }
  return *call.cudnn_dir;
}

std::optional<v1::Decision> TunerHandler::Answer(Call& call, int index) {
  const v1::Key& key = call.key;
  const absl::StatusOr<Lookup> lookup =
      call.waits() ? parts_.store.FindToSweep(key) : parts_.store.Find(key);
  if (!lookup.ok()) return ErrorDecision(lookup.status());
  const std::optional<v1::Entry>& entry = lookup->entry;
  std::optional<v1::Decision> known =
      DecideFrom(key, *lookup, call.question, v1::OUTCOME_HIT);
  if (call.tunes()) {
    if (call.demand.since || !entry || !call.demand.MetBy(*entry)) {
      known.reset();
    }
  } else if (known) {
    AttachPlans([&] { return parts_.store.Plans(key); }, call.question, *known);
    parts_.store.CountHit(key);
  }

  const bool denied =
      call.waits() && entry && DeniesAWinner(*entry, lookup->denials);
  if (known) {
    const bool measures_again =
        call.waits() && entry && known->outcome() != v1::OUTCOME_PINNED &&
        (denied || remeasure_throttle_.Grant(*entry, !call.tunes())) &&
        CudnnDir(call).ok();
    if (!measures_again) {
      if (call.tunes()) remote_sync_.ReconcileLater(key);
      return known;
    }
  } else if (!CudnnDir(call).ok() || !call.waits()) {
    return AnswerMiss(call);
  }
  Demand demand = call.demand;
  if (entry) demand.stale = FromProto(entry->measured_at());
  demand.if_more_memory =
      known && !denied && entry->provisional() == v1::PROVISIONAL_MEMORY;
  call.items.push_back({index, key, std::move(demand), std::move(known)});
  return std::nullopt;
}

v1::Decision TunerHandler::AnswerMiss(Call& call) {
  const absl::StatusOr<std::vector<v1::Key>> relatives =
      parts_.store.cache().Relatives(call.key);
  if (!relatives.ok()) return ErrorDecision(relatives.status());
  v1::Decision miss = ExplainMiss(call.key, *relatives);
  // This caller must not wait, but the next may find the entry.
  if (remote_sync_.tier() != nullptr) {
    remote_sync_.ReconcileLater(call.key);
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
        call.key, {.demand = call.demand, .caller = call.caller_hash()});
    if (const auto* refusal = std::get_if<v1::Decision>(&submitted)) {
      return *refusal;
    }
    absl::StrAppend(miss.mutable_message(), "; queued until the GPU is free");
  }
  return miss;
}

}  // namespace tunerd
