#include "server/sweeps/sweeper.h"

#include <algorithm>
#include <future>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/periodic.h"
#include "base/status.h"
#include "conv/choice.h"
#include "conv/decision.h"
#include "conv/key.h"
#include "conv/names.h"
#include "server/common/log.h"
#include "server/storage/denials.h"
#include "server/sweeps/log_line.h"
#include "server/sweeps/needs_sweep.h"
#include "server/sweeps/remeasure_throttle.h"
#include "tuner/replay/recorder.h"

namespace tunerd {
namespace {

// If a daemon is killed, the others wait this long before they sweep its key.
constexpr absl::Duration kClaimTtl = absl::Seconds(6);
// Nothing announces that another daemon has stored its result, so poll.
constexpr absl::Duration kClaimedKeyPoll = absl::Milliseconds(25);
// The shared tier is polled less often, because many machines may be waiting.
constexpr absl::Duration kLeasedKeyPoll = absl::Milliseconds(100);
// How often NVML is asked whether another process has come to the GPU.
constexpr absl::Duration kNeighbourPoll = absl::Milliseconds(200);
constexpr absl::Duration kBusyGpuPoll = absl::Seconds(1);
constexpr absl::Duration kNothingToDeepenPoll = absl::Minutes(1);
constexpr size_t kMaxFailedSweeps = 1024;

absl::Time SteadyNow() { return Clock::Steady().Now(); }

// Whether the job that waits may need the memory of the worker's context.
bool MemoryIsLow(const worker::Memory& memory) {
  return memory.free_bytes() <
         std::max(memory.total_bytes() / 10, uint64_t{2} << 30);
}

bool HasDeniedWinner(const KeyState& state) {
  return state.entry && DeniesAWinner(*state.entry, state.denials);
}

// False after a read error too. The job then ends with that error.
bool StillNeedsSweep(const absl::StatusOr<KeyState>& state,
                     const SweepQueue::Job& job) {
  return state.ok() && NeedsSweep(*state, job.request) &&
         !NearestWillDo(job.key, *state, job.request);
}

// What decides which kernels a sweep tries.
std::string ScopeText(const SweepRequest& request, const KeyState& state) {
  std::string text = Name(request.effort);
  for (const v1::Denial& denial : state.denials) {
    absl::StrAppend(&text, denial.ShortDebugString(), "\n");
  }
  return text;
}

int NewFailures(const v1::Entry& entry, const std::optional<v1::Entry>& old) {
  absl::flat_hash_set<std::string> choices;
  for (const v1::Failure& failure : entry.failures()) {
    // Being slow is no fault.
    if (failure.cause() == v1::Failure::CAUSE_TIME_OUT) continue;
    choices.insert(ChoiceKey(failure.choice()));
  }
  if (old) {
    for (const v1::Failure& failure : old->failures()) {
      choices.erase(ChoiceKey(failure.choice()));
    }
  }
  return static_cast<int>(choices.size());
}

}  // namespace

Sweeper::Sweeper(const Parts& parts)
    : parts_(parts),
      // Unique among running daemons. A restarted daemon gets the same name,
      // and so need not wait for its old claims to expire.
      claimant_(absl::StrCat(parts.device.uuid, " ", parts.options.socket)),
      deepener_(parts.inventory, parts.storage, parts.queue) {}

absl::StatusOr<std::unique_ptr<Sweeper>> Sweeper::Create(const Parts& parts) {
  std::unique_ptr<Sweeper> sweeper(new Sweeper(parts));
  if (parts.options.record.empty()) return sweeper;
  sweeper->recorded_cudnn_ = parts.inventory.Complete({});
  if (sweeper->recorded_cudnn_.version() == 0) {
    return absl::FailedPreconditionError(
        "--record needs a usable cuDNN: name one with --cudnn-dir");
  }
  ASSIGN_OR_RETURN(
      sweeper->recorder_,
      NewRecorder(parts.worker, parts.options.record, parts.inventory.model(),
                  sweeper->recorded_cudnn_));
  return sweeper;
}

Sweeper::~Sweeper() {
  Stop();
  if (thread_.joinable()) thread_.join();
}

void Sweeper::Start() {
  thread_ = std::thread([this] { Loop(); });
}

void Sweeper::Stop() {
  stopping_ = true;
  parts_.queue.Refuse(
      MissDecision(v1::MISS_REASON_DRAINED, "the daemon is stopping"));
}

void Sweeper::Loop() {
  if (parts_.options.deepen) deepen_at_ = SteadyNow();
  while (!stopping_) {
    if (SteadyNow() >= deepen_at_) Deepen();
    parts_.worker.Resume();
    if (const std::optional<Job> job = parts_.queue.Next(
            std::min(stop_worker_at_, deepen_at_) - SteadyNow())) {
      Handle(*job);
    } else if (SteadyNow() >= stop_worker_at_ || parts_.queue.refusing()) {
      parts_.worker.Stop();
      stop_worker_at_ = absl::InfiniteFuture();
    }
  }
  parts_.worker.Stop();
}

void Sweeper::Deepen() {
  const bool may =
      parts_.queue.depth() == 0 && !parts_.queue.refusing() && GpuIsFree();
  const bool exhausted = may && !deepener_.Refill();
  deepen_at_ = SteadyNow() + (exhausted ? kNothingToDeepenPoll : kBusyGpuPoll);
}

std::vector<std::string> Sweeper::Warnings() const {
  if (!processes_hidden_) return {};
  return {
      "NVML does not show which processes are on the GPU, so nothing is swept "
      "in the background"};
}

absl::StatusOr<GpuActivity> Sweeper::LookAtGpu() {
  absl::StatusOr<GpuActivity> activity = parts_.device.activity();
  processes_hidden_ = !activity.ok() || !activity->pids;
  return activity;
}

bool Sweeper::GpuIsFree() {
  const absl::StatusOr<GpuActivity> activity = LookAtGpu();
  return activity.ok() && !activity->exclusive &&
         !OthersOnGpu(*activity, parts_.worker.pid() != 0);
}

bool Sweeper::MayStart(const Job& job) {
  parts_.drain.Refresh();
  if (parts_.queue.refusing()) {
    parts_.queue.Defer(absl::ZeroDuration());  // Its tickets have been ended.
    return false;
  }
  if (!job.background) return true;
  absl::StatusOr<GpuActivity> activity = LookAtGpu();
  if (activity.ok() && activity->allocated_bytes && parts_.worker.pid() != 0) {
    // An idle worker's memory would hide that of processes which are not
    // listed.
    parts_.worker.Stop();
    activity = LookAtGpu();
  }
  if (activity.ok() && (activity->exclusive || !activity->pids)) {
    // The worker could be in a job's way, and waiting would not change that.
    parts_.queue.Finish(
        MissDecision(v1::MISS_REASON_GPU_BUSY, "the GPU may be in use"));
    return false;
  }
  if (activity.ok() && !OthersOnGpu(*activity, parts_.worker.pid() != 0))
    return true;
  parts_.queue.DeferBackground(kBusyGpuPoll);
  return false;
}

void Sweeper::Handle(const Job& job) {
  if (!MayStart(job)) return;
  const std::optional<SweepOutcome> end = ClaimAndSweep(job);
  // Nothing watches for other processes between sweeps, so the worker stays on
  // the GPU only after a sweep that a client waited for.
  stop_worker_at_ = SteadyNow();
  if (!job.background && !exclusive_) {
    stop_worker_at_ += parts_.options.worker_idle;
  }
  if (end) parts_.queue.Finish(*end);
  if (parts_.options.deepen) {
    deepen_at_ = SteadyNow();
    if (!job.background) deepen_at_ += kBusyGpuPoll;
  }
}

absl::StatusOr<KeyState> Sweeper::FindAnywhere(const Job& job) {
  const bool or_nearest = job.request.unless_nearest_fits.has_value();
  absl::StatusOr<KeyState> state = parts_.storage.Find(job.key, or_nearest);
  if (StillNeedsSweep(state, job)) parts_.storage.FetchShared(job.key, *state);
  if (or_nearest && StillNeedsSweep(state, job) && !state->entry) {
    parts_.storage.FetchSharedNearest(job.key, *state);
  }
  return state;
}

bool Sweeper::IsFutile(const Job& job, const KeyState& state) const {
  if (!HasDeniedWinner(state)) return false;
  const auto failed = failed_sweeps_.find(FullKey(job.key));
  return failed != failed_sweeps_.end() &&
         failed->second.futile_scope == ScopeText(job.request, state);
}

std::optional<SweepOutcome> Sweeper::ClaimAndSweep(const Job& job) {
  Cache& cache = parts_.storage.cache();
  absl::StatusOr<KeyState> state = FindAnywhere(job);
  if (StillNeedsSweep(state, job) &&
      (job.request.again_since || !IsFutile(job, *state))) {
    if (job.request.only_with_more_memory && state->entry &&
        !HasMoreMemory(*state->entry,
                       parts_.device.activity().value_or(GpuActivity()),
                       parts_.options.sweep)) {
      return MissDecision(v1::MISS_REASON_NO_MEMORY,
                          "no more GPU memory is free than at the last sweep");
    }
    if (std::optional<v1::Decision> pause = backoff_.Check(job)) return *pause;
    // Take the lease before the claim. A claim is a write to the cache, which
    // costs too much to repeat at each poll.
    const auto lease = parts_.storage.TryLease(job.key);
    if (lease == nullptr) {
      parts_.queue.Defer(job.background ? kBusyGpuPoll : kLeasedKeyPoll);
      return std::nullopt;
    }
    // Without a claim, the worst is that two daemons sweep the same key.
    const absl::StatusOr<bool> claim =
        cache.Claim(job.key, claimant_, kClaimTtl);
    if (claim.ok() && !*claim) {
      parts_.queue.Defer(job.background ? kNeighbourPoll : kClaimedKeyPoll);
      return std::nullopt;
    }
    // The last holder may have stored its result just before the claim.
    state = FindAnywhere(job);
    std::optional<SweepOutcome> end;
    const bool sweeps = StillNeedsSweep(state, job);
    if (sweeps) end = SweepAndStore(job, *state);
    const bool committed =
        end && std::holds_alternative<KeyState>(*end) && !IsFutile(job, *state);
    if (claim.ok() && !committed) {
      cache.Release(job.key, claimant_).IgnoreError();  // Else it expires.
    }
    if (sweeps) return end;
  }
  if (!state.ok()) return ErrorDecision(state.status());
  return *std::move(state);
}

SweepOptions Sweeper::OptionsFor(const Job& job, const KeyState& state) const {
  SweepOptions options = parts_.options.sweep;
  options.effort = job.request.effort;
  options.budget = job.request.budget;
  options.wants_small_workspaces = job.request.wants_small_workspaces;
  options.tries_all_of_mode_b = job.request.tries_all_of_mode_b;
  options.denials = state.denials;
  options.incumbent = state.entry;
  options.denials_changed =
      state.entry && (HasDeniedWinner(state) ||
                      (!DenialsCover(job.key, state.denials) &&
                       parts_.storage.SweptUnderDenial(*state.entry)));
  return options;
}

absl::StatusOr<SweepResult> Sweeper::RunSweep(const Job& job,
                                              const KeyState& state) {
  v1::CudnnLibrary cudnn;
  *cudnn.mutable_version() = job.key.cudnn();
  cudnn.set_dir(job.request.cudnn_dir);
  parts_.worker.Use(cudnn, [this, cudnn](const worker::Hello& hello) {
    return parts_.inventory.Confirm(cudnn, hello);
  });
  const std::string name = FullKey(job.key);
  FailedSweep failed;
  if (auto known = failed_sweeps_.extract(name))
    failed = std::move(known.mapped());
  SweepOptions options = OptionsFor(job, state);
  options.unstored_failures = &failed.failures;

  const Periodic renewal(kClaimTtl / 3, [&] {
    parts_.storage.cache().Claim(job.key, claimant_, kClaimTtl).IgnoreError();
  });
  std::optional<Periodic> gpu_watch;
  if (job.background) {
    gpu_watch.emplace(kNeighbourPoll, [this] {
      if (!GpuIsFree()) parts_.queue.Yield();
    });
  }
  const bool records =
      recorder_ != nullptr && job.key.cudnn().SerializeAsString() ==
                                  recorded_cudnn_.SerializeAsString();
  const absl::Time began = SteadyNow();
  absl::StatusOr<SweepResult> result =
      Sweep(records ? *recorder_ : parts_.worker, job.key, options);
  parts_.stats.sweep_micros += absl::ToInt64Microseconds(SteadyNow() - began);

  failed.futile_scope = absl::IsUnimplemented(result.status())
                            ? ScopeText(job.request, state)
                            : "";
  if (!failed.failures.empty() || !failed.futile_scope.empty()) {
    if (failed_sweeps_.size() >= kMaxFailedSweeps)
      failed_sweeps_.erase(failed_sweeps_.begin());
    failed_sweeps_.emplace(name, std::move(failed));
  }
  return result;
}

std::optional<SweepOutcome> Sweeper::SweepAndStore(const Job& job,
                                                   const KeyState& state) {
  parts_.queue.Begin();
  // NVML can take as long to start as the worker does, so both start at once.
  std::future<absl::StatusOr<GpuActivity>> activity;
  if (parts_.worker.pid() == 0) {
    activity = std::async(std::launch::async, &Sweeper::LookAtGpu, this);
  }
  absl::StatusOr<SweepResult> result = RunSweep(job, state);
  if (activity.valid()) {
    exclusive_ = activity.get().value_or(GpuActivity()).exclusive;
  }
  if (absl::IsCancelled(result.status())) {
    // Something outside the daemon ended the worker, and may do so again.
    if (!parts_.worker.interrupted()) backoff_.Failed(job, result.status());
    parts_.worker.Stop();
    parts_.queue.Defer(absl::ZeroDuration());
    return std::nullopt;
  }
  const bool in_the_way =
      exclusive_ || (result.ok() && MemoryIsLow(result->memory_after));
  if (in_the_way && !parts_.queue.OthersWait()) parts_.worker.Stop();
  // Answer from the old entry, whose miss names the denial. That explains more
  // than "no kernel" would.
  if (absl::IsUnimplemented(result.status()) && HasDeniedWinner(state)) {
    return state;
  }
  if (!result.ok()) return ExplainFailure(job, result.status());

  backoff_.Succeeded(job);
  ++parts_.stats.sweeps;
  parts_.stats.rejected_candidates += NewFailures(result->entry, state.entry);
  LogInfo(SweepLogLine(result->entry));

  return parts_.storage.Commit(std::move(result->entry),
                               std::move(result->plans), state);
}

v1::Decision Sweeper::ExplainFailure(const Job& job, const absl::Status& why) {
  LogWarning(absl::StrCat("cannot sweep ", Describe(job.key.problem()), ": ",
                          why.message()));
  switch (why.code()) {
    case absl::StatusCode::kResourceExhausted:
      parts_.worker.Stop();
      return MissDecision(v1::MISS_REASON_NO_MEMORY,
                          std::string(why.message()));
    case absl::StatusCode::kUnavailable:
      parts_.worker.Stop();
      return MissDecision(v1::MISS_REASON_GPU_BUSY, std::string(why.message()));
    case absl::StatusCode::kUnimplemented:
    case absl::StatusCode::kNotFound:
      // The problem itself is at fault and fails quickly, so there is no
      // backoff.
      return ErrorDecision(why);
    default:
      parts_.worker.Stop();
      backoff_.Failed(job, why);
      return ErrorDecision(why);
  }
}

}  // namespace tunerd
