#include "client/resolver/resolver.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/status.h"
#include "base/text.h"
#include "client/job/messages.h"
#include "conv/choice.h"
#include "conv/decision.h"
#include "conv/key.h"
#include "conv/names.h"

namespace tunerd {
namespace {

// Problems in one call: far below a daemon's limit, so that it answers quickly.
constexpr size_t kBatchSize = 128;

// Even a wait that the daemon refuses at once has synchronized the GPU, so
// every wait is charged at least this much.
constexpr absl::Duration kMinCharge = absl::Milliseconds(10);
constexpr absl::Duration kLongestWait = absl::Hours(1);

// The process that gRPC's threads, and every lock here, belong to.
std::atomic<pid_t> asking_process = 0;

absl::StatusOr<CallerIdentity> IdentifyCaller(const ClientSettings& settings,
                                              const CallerDevice& device) {
  if (settings.disabled) {
    return absl::FailedPreconditionError("TUNERD_DISABLE is set");
  }
  pid_t nobody = 0;
  asking_process.compare_exchange_strong(nobody, getpid());
  if (Resolver::InForkedChild()) {
    return absl::FailedPreconditionError(
        "a forked process cannot use its parent's connection");
  }
  return device.Identify();
}

bool DeepSweepMayHelp(const v1::Decision& decision) {
  return SweepMayHelp(decision) || (decision.outcome() == v1::OUTCOME_HIT &&
                                    decision.effort() == v1::EFFORT_QUICK);
}

// A request that lacks only its problems.
v1::DecideRequest NewRequest(const ClientSettings& settings,
                             const CallerIdentity& caller, const Query& query) {
  v1::DecideRequest request;
  request.mutable_caller()->set_id(ValidUtf8(absl::StrCat(
      absl::string_view(program_invocation_short_name).substr(0, 32), ":",
      geteuid(), ":", getpid())));
  *request.mutable_caller()->mutable_cudnn() = caller.cudnn;
  *request.mutable_constraints() = query.constraints;
  // Without a job's log, nobody would take up a deferred sweep.
  const bool queues = settings.on_miss == v1::ON_MISS_BACKGROUND ||
                      (settings.on_miss == v1::ON_MISS_WAIT &&
                       query.defers_sweeps && settings.job_dir.empty());
  request.set_on_miss(queues ? v1::ON_MISS_BACKGROUND : v1::ON_MISS_SKIP);
  request.set_want_alternatives(true);
  request.set_want_rewrites(query.rewrites && !settings.no_rewrites);
  request.set_want_nearest(query.nearest && !settings.exact_sizes);
  if (query.plan_uids) *request.mutable_plan_uids() = *query.plan_uids;
  return request;
}

// Whether the daemon or its GPU is at fault, and not the problem. A lack of
// memory is the job's own doing.
bool DaemonCannotServe(const v1::Decision& decision) {
  if (decision.outcome() == v1::OUTCOME_ERROR) {
    const auto code = static_cast<absl::StatusCode>(decision.error_code());
    return code != absl::StatusCode::kUnimplemented &&
           code != absl::StatusCode::kNotFound &&
           code != absl::StatusCode::kInvalidArgument;
  }
  const v1::MissReason reason = decision.miss_reason();
  return reason == v1::MISS_REASON_CUDNN_UNAVAILABLE ||
         reason == v1::MISS_REASON_GPU_BUSY ||
         reason == v1::MISS_REASON_BACKING_OFF ||
         reason == v1::MISS_REASON_DRAINED;
}

void ExplainNoWait(v1::Decision& decision, absl::string_view why) {
  if (decision.has_pick()) return;
  absl::StrAppend(decision.mutable_message(), "; ", why);
}

job::Record RecordOf(const CallerIdentity& caller, const Query& query,
                     size_t index, const v1::Decision& decision) {
  job::Record record;
  *record.mutable_problem() = query.problems[index];
  record.set_rebuilds_plans(query.rebuilds_plans);
  *record.mutable_cudnn() = caller.cudnn;
  record.set_gpu_uuid(caller.uuid);
  record.set_outcome(decision.outcome());
  record.set_miss_reason(decision.miss_reason());
  record.set_effort(decision.effort());
  record.set_provisional(decision.provisional());
  record.set_tuned_in_other_layout(decision.tuned_in_other_layout());
  if (!decision.has_pick()) record.set_message(ValidUtf8(decision.message()));
  return record;
}

}  // namespace

Resolver::Resolver(ClientSettings settings, const Clock& clock)
    : settings_(std::move(settings)),
      clock_(clock),
      ledger_(settings_.job_dir),
      job_log_(settings_.job_dir) {}

bool Resolver::InForkedChild() {
  const pid_t owner = asking_process;
  return owner != 0 && owner != getpid();
}

Resolver::QuestionKeys::QuestionKeys(const CallerIdentity& caller,
                                     const v1::DecideRequest& request,
                                     const v1::Problem& problem)
    : size(InputSize::Of(problem)) {
  const std::string options = absl::StrCat(
      caller.uuid, "|", request.want_rewrites(), "|",
      request.constraints().SerializeAsString(), "|",
      request.has_plan_uids() ? request.plan_uids().SerializeAsString() : "-",
      "|");
  exact = options + ProblemKey(problem);
  if (!request.want_nearest()) return;
  v1::Key key;  // The GPU's UUID stands for its model and the one cuDNN.
  *key.mutable_problem() = problem;
  layer = LayerKey(key);
  if (layer) layer->insert(0, options);
}

std::vector<SharedDecision> Resolver::Ask(const CallerDevice& device,
                                          const Query& query) {
  std::vector<SharedDecision> decisions;
  for (Resolution& resolution : Resolve(device, query)) {
    decisions.push_back(std::move(resolution.decision));
  }
  return decisions;
}

Resolution Resolver::AskOne(const CallerDevice& device, const Query& query) {
  return Resolve(device, query).front();
}

std::vector<Resolution> Resolver::Resolve(const CallerDevice& device,
                                          const Query& query) {
  const absl::StatusOr<CallerIdentity> caller =
      IdentifyCaller(settings_, device);
  if (!caller.ok()) {
    return std::vector<Resolution>(
        query.problems.size(),
        {std::make_shared<v1::Decision>(ErrorDecision(caller.status()))});
  }

  const v1::DecideRequest request = NewRequest(settings_, *caller, query);
  std::vector<Resolution> resolutions(query.problems.size());
  std::vector<std::pair<size_t, QuestionKeys>> open;  // With their indices.
  for (size_t i = 0; i < resolutions.size(); ++i) {
    const v1::Problem& problem = query.problems[i];
    QuestionKeys keys(*caller, request, problem);
    SharedDecision known = answers_.Find(keys.exact);
    if (known == nullptr && keys.layer) {
      known = layers_.Find(*keys.layer, keys.size, clock_.Now());
    }
    if (known != nullptr) {
      resolutions[i] = {known,
                        job_log_.Append(RecordOf(*caller, query, i, *known))};
    } else {
      open.emplace_back(i, std::move(keys));
    }
  }

  const bool may_wait =
      settings_.on_miss == v1::ON_MISS_WAIT && settings_.frozen.empty();
  for (size_t first = 0; first < open.size(); first += kBatchSize) {
    const auto part = absl::MakeSpan(open).subspan(first, kBatchSize);
    Batch batch = {.request = request,
                   .waits = may_wait && !query.defers_sweeps};
    for (const auto& [index, keys] : part) {
      *batch.request.add_problems() = query.problems[index];
    }
    const absl::Time start = clock_.Now();
    if (!settings_.frozen.empty()) {
      DecideFrozen(*caller, batch);
    } else {
      Decide(device, LinkTo(*caller), batch);
    }
    const double seconds = absl::ToDoubleSeconds(clock_.Now() - start) /
                           static_cast<double>(part.size());

    for (size_t i = 0; i < part.size(); ++i) {
      const auto& [index, keys] = part[i];
      const SharedDecision decision =
          std::make_shared<v1::Decision>(std::move(batch.decisions[i]));
      job::Record record = RecordOf(*caller, query, index, *decision);
      record.set_seconds(seconds);
      record.set_socket(ValidUtf8(batch.socket));
      record.set_sweep_deferred(may_wait && query.defers_sweeps &&
                                DeepSweepMayHelp(*decision));
      resolutions[index] = {decision, job_log_.Append(record)};
      Remember(keys, batch, decision);
    }
  }
  return resolutions;
}

void Resolver::Remember(const QuestionKeys& keys, const Batch& batch,
                        const SharedDecision& decision) {
  const bool nearest = IsNearest(*decision);
  if (!nearest) answers_.Keep(keys.exact, *decision);
  // What a frozen job gets for a size must not depend on the sizes before it.
  if (!keys.layer || !settings_.frozen.empty()) return;
  if (decision->outcome() == v1::OUTCOME_SWEPT) layers_.Forget(*keys.layer);
  const bool will_not_wait = !batch.waits || batch.out_of_time;
  if (nearest ||
      (decision->miss_reason() == v1::MISS_REASON_UNKNOWN && will_not_wait)) {
    layers_.Keep(*keys.layer, keys.size, decision, clock_.Now());
  }
}

void Resolver::SweepLater(const CallerDevice& device,
                          const v1::Problem& problem) {
  if (settings_.on_miss == v1::ON_MISS_SKIP || !settings_.frozen.empty()) {
    return;
  }
  const absl::StatusOr<CallerIdentity> caller =
      IdentifyCaller(settings_, device);
  if (!caller.ok()) return;
  v1::DecideRequest request = NewRequest(settings_, *caller, {});
  request.set_on_miss(v1::ON_MISS_BACKGROUND);
  *request.add_problems() = problem;
  const absl::StatusOr<v1::DecideResponse> response =
      LinkTo(*caller).Ask(request);
  Report(problem, absl::StrCat("keeps coming back (",
                               response.ok() ? response->decisions(0).message()
                                             : response.status().message(),
                               ")"));
}

bool Resolver::FailsOnMiss(const v1::Problem& problem,
                           const v1::Decision& decision) const {
  if (!settings_.strict) return false;
  Say(absl::StrCat("--strict fails ", Describe(problem), ": ",
                   Printable(ExplainSource(decision, nullptr).reason))
          .c_str());
  return true;
}

void Resolver::Report(const v1::Problem& problem, const v1::Decision& decision,
                      const v1::Candidate* served) const {
  if (!settings_.log) return;
  const auto [outcome, reason] = ExplainSource(decision, served);
  std::string line = SourceName(outcome);
  if (served != nullptr) {
    absl::StrAppend(&line, " ", FormatChoice(problem.pass(), served->choice()));
  }
  if (!reason.empty()) absl::StrAppend(&line, " (", reason, ")");
  Report(problem, line);
}

void Resolver::Report(const v1::Problem& problem,
                      absl::string_view remark) const {
  if (!settings_.log) return;
  Say(absl::StrCat(Describe(problem), ": ", Printable(remark)).c_str());
}

DaemonLink& Resolver::LinkTo(const CallerIdentity& caller) {
  const absl::MutexLock lock(&mutex_);
  return links_.try_emplace(caller.uuid, settings_, clock_, ledger_, caller)
      .first->second;
}

// Asks twice: first without waiting, and then, for the misses only, with a
// wait. So a hit never synchronizes the GPU, and a long wait begins only after
// the daemon has shown that it is alive.
void Resolver::Decide(const CallerDevice& device, DaemonLink& link,
                      Batch& batch) {
  absl::StatusOr<v1::DecideResponse> response = link.Ask(batch.request);
  batch.socket = link.socket();
  if (!response.ok()) return GiveUp(response.status(), batch);
  std::vector<int> misses;
  for (v1::Decision& decision : *response->mutable_decisions()) {
    if (batch.waits && SweepMayHelp(decision)) {
      misses.push_back(static_cast<int>(batch.decisions.size()));
    } else if (DaemonCannotServe(decision)) {
      WarnOnce(decision.message());
    }
    batch.decisions.push_back(std::move(decision));
  }
  if (!misses.empty()) WaitForMisses(device, link, misses, batch);
}

void Resolver::DecideFrozen(const CallerIdentity& caller, Batch& batch) {
  absl::call_once(frozen_once_,
                  [this] { frozen_ = FrozenExport::Read(settings_.frozen); });
  if (!frozen_.ok()) return GiveUp(frozen_.status(), batch);
  batch.decisions = frozen_->Decide(caller.model, batch.request);
}

void Resolver::GiveUp(const absl::Status& fault, Batch& batch) {
  WarnOnce(fault.message());
  batch.decisions.assign(batch.request.problems_size(), ErrorDecision(fault));
}

void Resolver::WaitForMisses(const CallerDevice& device, DaemonLink& link,
                             const std::vector<int>& misses, Batch& batch) {
  v1::DecideRequest request = batch.request;
  request.clear_problems();
  for (const int i : misses)
    *request.add_problems() = batch.request.problems(i);
  const absl::Duration left = settings_.max_wait - ledger_.Spent();
  batch.out_of_time = left < kMinCharge;
  absl::StatusOr<v1::DecideResponse> response =
      batch.out_of_time
          ? absl::ResourceExhaustedError("the time for waiting is used up")
          : Wait(device, link, left, std::move(request));
  int next = 0;
  for (const int i : misses) {
    v1::Decision& decision = batch.decisions[i];
    if (!response.ok()) {
      ExplainNoWait(decision, response.status().message());
      continue;
    }
    v1::Decision& later = *response->mutable_decisions(next++);
    later.set_tuned_in_other_layout(decision.tuned_in_other_layout());
    if (later.has_pick() || !decision.has_pick()) decision = std::move(later);
    if (DaemonCannotServe(decision)) {
      WarnOnce("the daemon cannot sweep: " + decision.message());
    }
  }
}

absl::StatusOr<v1::DecideResponse> Resolver::Wait(const CallerDevice& device,
                                                  DaemonLink& link,
                                                  absl::Duration left,
                                                  v1::DecideRequest request) {
  ASSIGN_OR_RETURN(SynchronizeFn synchronize, device.PrepareToWait());
  const absl::Time start = clock_.Now();
  absl::StatusOr<v1::DecideResponse> response = link.Await(
      std::move(request), std::min(left, kLongestWait), std::move(synchronize));
  ledger_.Charge(start, std::max(clock_.Now(), start + kMinCharge));
  if (!response.ok()) WarnOnce(response.status().message());
  return response;
}

void Resolver::WarnOnce(absl::string_view fault) {
  if (warned_.exchange(true)) return;
  const std::string text =
      absl::StrCat(Printable(fault), "; going on with cuDNN's heuristic");
  WarnOnceInJob(settings_.job_dir.c_str(), kDaemonTopic, text.c_str());
}

}  // namespace tunerd
