#include "client/resolver/resolver.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/status.h"
#include "base/text.h"
#include "client/job/messages.h"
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

// A request that lacks only its problems.
v1::DecideRequest NewRequest(const ClientSettings& settings,
                             const CallerIdentity& caller, const Query& query) {
  v1::DecideRequest request;
  request.mutable_caller()->set_id(ValidUtf8(absl::StrCat(
      absl::string_view(program_invocation_short_name).substr(0, 32), ":",
      geteuid(), ":", getpid())));
  *request.mutable_caller()->mutable_cudnn() = caller.cudnn;
  *request.mutable_constraints() = query.constraints;
  request.set_on_miss(settings.on_miss == v1::ON_MISS_BACKGROUND
                          ? v1::ON_MISS_BACKGROUND
                          : v1::ON_MISS_SKIP);
  request.set_want_alternatives(true);
  request.set_want_rewrites(query.rewrites && !settings.no_rewrites);
  if (query.plan_uids) *request.mutable_plan_uids() = *query.plan_uids;
  return request;
}

std::string QuestionKey(const CallerIdentity& caller, const Query& query,
                        const v1::Problem& problem) {
  return absl::StrCat(
      caller.uuid, ProblemKey(problem), "|", query.rewrites, "|",
      query.constraints.SerializeAsString(), "|",
      query.plan_uids ? query.plan_uids->SerializeAsString() : "-");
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

job::Record RecordOf(const CallerIdentity& caller, const v1::Problem& problem,
                     const v1::Decision& decision) {
  job::Record record;
  *record.mutable_problem() = problem;
  *record.mutable_cudnn() = caller.cudnn;
  record.set_gpu_uuid(caller.uuid);
  record.set_outcome(decision.outcome());
  record.set_miss_reason(decision.miss_reason());
  record.set_effort(decision.effort());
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

std::vector<SharedDecision> Resolver::Ask(const CallerDevice& device,
                                          const Query& query) {
  std::vector<SharedDecision> decisions(query.problems.size());
  const absl::StatusOr<CallerIdentity> caller =
      IdentifyCaller(settings_, device);
  if (!caller.ok()) {
    std::ranges::fill(decisions, std::make_shared<v1::Decision>(
                                     ErrorDecision(caller.status())));
    return decisions;
  }

  std::vector<std::pair<size_t, std::string>> open;  // Index and key.
  for (size_t i = 0; i < decisions.size(); ++i) {
    std::string key = QuestionKey(*caller, query, query.problems[i]);
    decisions[i] = answers_.Find(key);
    if (decisions[i] == nullptr) {
      open.emplace_back(i, std::move(key));
    } else {
      size_limit_.NoteHit(query.sizing);
    }
  }

  for (size_t first = 0; first < open.size(); first += kBatchSize) {
    const auto part = absl::MakeSpan(open).subspan(first, kBatchSize);
    Batch batch = {NewRequest(settings_, *caller, query), query.sizing};
    for (const auto& [index, key] : part) {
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
      const auto& [index, key] = part[i];
      v1::Decision& decision = batch.decisions[i];
      job::Record record = RecordOf(*caller, query.problems[index], decision);
      record.set_seconds(seconds);
      record.set_socket(ValidUtf8(batch.socket));
      job_log_.Append(record);
      answers_.Keep(key, decision);
      decisions[index] = std::make_shared<v1::Decision>(std::move(decision));
    }
  }
  return decisions;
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
  last_asked_ = caller;
  return links_.try_emplace(caller.uuid, settings_, clock_, ledger_, caller)
      .first->second;
}

bool Resolver::WorthAsking(const Sizing& sizing) {
  return settings_.on_miss == v1::ON_MISS_BACKGROUND || InForkedChild() ||
         size_limit_.WorthAsking(sizing);
}

void Resolver::LogUnasked(const v1::Problem& problem) {
  const v1::Decision miss = MissDecision(
      v1::MISS_REASON_UNKNOWN, "not asked, since new sizes keep missing");
  Report(problem, miss, nullptr);
  const absl::MutexLock lock(&mutex_);
  job_log_.Append(RecordOf(last_asked_, problem, miss));
}

// Asks twice: first without waiting, and then, for the misses only, with a
// wait. So a hit never synchronizes the GPU, and a long wait begins only after
// the daemon has shown that it is alive.
void Resolver::Decide(const CallerDevice& device, DaemonLink& link,
                      Batch& batch) {
  absl::StatusOr<v1::DecideResponse> response = link.Ask(batch.request);
  batch.socket = link.socket();
  if (!response.ok()) return GiveUp(response.status(), batch);
  for (v1::Decision& decision : *response->mutable_decisions()) {
    const bool will_wait =
        settings_.on_miss == v1::ON_MISS_WAIT && SweepMayHelp(decision);
    if (DaemonCannotServe(decision) && !will_wait) WarnOnce(decision.message());
    batch.decisions.push_back(std::move(decision));
  }
  const std::vector<int> misses = AdmitMisses(batch);
  if (settings_.on_miss == v1::ON_MISS_WAIT && !misses.empty()) {
    WaitForMisses(device, link, misses, batch);
  }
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

std::vector<int> Resolver::AdmitMisses(Batch& batch) {
  std::vector<int> misses;
  for (int i = 0; i < batch.request.problems_size(); ++i) {
    v1::Decision& decision = batch.decisions[i];
    if (SweepMayHelp(decision)) {
      if (!batch.sizing || size_limit_.Admit(*batch.sizing)) {
        misses.push_back(i);
      } else {
        ExplainNoWait(decision, "the layer has missed at three sizes");
      }
    }
    if (decision.has_pick()) size_limit_.NoteHit(batch.sizing);
  }
  return misses;
}

void Resolver::WaitForMisses(const CallerDevice& device, DaemonLink& link,
                             const std::vector<int>& misses, Batch& batch) {
  v1::DecideRequest request = batch.request;
  request.clear_problems();
  for (const int i : misses)
    *request.add_problems() = batch.request.problems(i);
  absl::StatusOr<v1::DecideResponse> response =
      Wait(device, link, std::move(request));
  int next = 0;
  for (const int i : misses) {
    v1::Decision& decision = batch.decisions[i];
    if (!response.ok()) {
      ExplainNoWait(decision, response.status().message());
      continue;
    }
    v1::Decision& later = *response->mutable_decisions(next++);
    if (later.has_pick() || !decision.has_pick()) decision = std::move(later);
    if (DaemonCannotServe(decision)) {
      WarnOnce("the daemon cannot sweep: " + decision.message());
    }
  }
}

absl::StatusOr<v1::DecideResponse> Resolver::Wait(const CallerDevice& device,
                                                  DaemonLink& link,
                                                  v1::DecideRequest request) {
  const absl::Duration left = settings_.max_wait - ledger_.Spent();
  if (left < kMinCharge) {
    return absl::ResourceExhaustedError("the time for waiting is used up");
  }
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
