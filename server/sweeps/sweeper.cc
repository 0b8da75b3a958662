#include "server/sweeps/sweeper.h"

#include <algorithm>
#include <future>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/proto_time.h"
#include "base/status.h"
#include "conv/decision.h"
#include "conv/key.h"
#include "conv/names.h"
#include "server/common/log.h"
#include "server/common/periodic.h"
#include "server/storage/denials.h"
#include "server/sweeps/remeasure_throttle.h"
#include "tuner/replay/recorder.h"

namespace tunerd {
namespace {

// How long a daemon that was killed keeps the others from its key.
constexpr absl::Duration kClaimTtl = absl::Seconds(6);
// Another daemon cannot tell this one when it has stored its result.
constexpr absl::Duration kClaimedKeyPoll = absl::Milliseconds(25);
// Nor can another machine, which is asked less often since many may wait.
constexpr absl::Duration kLeasedKeyPoll = absl::Milliseconds(100);
// Nor does NVML announce a new process.
constexpr absl::Duration kNeighbourPoll = absl::Milliseconds(200);
constexpr absl::Duration kBusyGpuPoll = absl::Seconds(1);
constexpr absl::Duration kNothingToDeepenPoll = absl::Minutes(1);
constexpr size_t kMaxKeysWithLessons = 1024;

absl::Time SteadyNow() { return Clock::Steady().Now(); }

// Whether the job that waits may need the memory of the worker's context.
bool MemoryIsLow(const worker::Memory& memory) {
  return memory.free_bytes() <
         std::max(memory.total_bytes() / 10, uint64_t{2} << 30);
}

bool HasDeniedWinner(const Lookup& lookup) {
  return lookup.entry && DeniesAWinner(*lookup.entry, lookup.denials);
}

// Whether `lookup` ends a job, with an entry or with an error.
bool Settles(const absl::StatusOr<Lookup>& lookup, const Demand& demand) {
  return !lookup.ok() || (lookup->entry && demand.MetBy(*lookup->entry) &&
                          !HasDeniedWinner(*lookup));
}

// What decides which kernels a sweep tries.
std::string ScopeText(const Demand& demand, const Lookup& lookup) {
  std::string text = Name(demand.effort);
  for (const v1::Denial& denial : lookup.denials) {
    absl::StrAppend(&text, denial.ShortDebugString(), "\n");
  }
  return text;
}

int NewFailures(const v1::Entry& entry, const std::optional<v1::Entry>& old) {
  absl::flat_hash_set<std::string> choices;
  for (const v1::Failure& failure : entry.failures()) {
    choices.insert(ChoiceKey(failure.choice()));
  }
  if (old) {
    for (const v1::Failure& failure : old->failures()) {
      choices.erase(ChoiceKey(failure.choice()));
    }
  }
  return static_cast<int>(choices.size());
}

std::string SweepLogLine(const v1::Entry& entry) {
  const v1::Problem& problem = entry.key().problem();
  std::string line =
      absl::StrFormat("swept %s in %.2f s: ", Describe(problem),
                      absl::ToDoubleSeconds(FromProto(entry.sweep_time())));
  if (entry.ranking().empty()) return line + "no kernel passed";
  const v1::Candidate& best = entry.ranking(0);
  absl::StrAppendFormat(&line, "%s, %.1f us",
                        FormatChoice(problem.pass(), best.choice()),
                        best.timing().time_us());
  if (entry.provisional() != v1::PROVISIONAL_UNSPECIFIED) {
    absl::StrAppend(&line, ", provisional (", Name(entry.provisional()), ")");
  }
  return line;
}

}  // namespace

Sweeper::Sweeper(const Parts& parts)
    : parts_(parts),
      // Unique while it lives, and a successor inherits its claims at once.
      claimant_(absl::StrCat(parts.device.uuid, " ", parts.options.socket)),
      deepener_(parts.inventory, parts.store, parts.queue) {}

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
            std::min(dismiss_worker_at_, deepen_at_) - SteadyNow())) {
      Handle(*job);
    } else if (SteadyNow() >= dismiss_worker_at_ || parts_.queue.refusing()) {
      parts_.worker.Stop();
      dismiss_worker_at_ = absl::InfiniteFuture();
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
  if (!blind_) return {};
  return {
      "NVML does not show which processes are on the GPU, so nothing is swept "
      "in the background"};
}

absl::StatusOr<GpuActivity> Sweeper::LookAtGpu() {
  absl::StatusOr<GpuActivity> activity = parts_.device.activity();
  blind_ = !activity.ok() || !activity->pids;
  return activity;
}

bool Sweeper::OthersOnGpu(const GpuActivity& activity) const {
  // By count, since in a container NVML knows the worker by another number.
  return !activity.pids ||
         std::ssize(*activity.pids) > (parts_.worker.pid() != 0 ? 1 : 0);
}

bool Sweeper::GpuIsFree() {
  const absl::StatusOr<GpuActivity> activity = LookAtGpu();
  return activity.ok() && !activity->exclusive && !OthersOnGpu(*activity);
}

bool Sweeper::MayStart(const Job& job) {
  parts_.follow_drain();
  if (parts_.queue.refusing()) {
    parts_.queue.Defer(absl::ZeroDuration());  // Its tickets have been ended.
    return false;
  }
  if (!job.background) return true;
  const absl::StatusOr<GpuActivity> activity = LookAtGpu();
  if (activity.ok() && (activity->exclusive || !activity->pids)) {
    // The worker could be in a job's way, and waiting would not change that.
    parts_.queue.Finish(
        MissDecision(v1::MISS_REASON_GPU_BUSY, "the GPU may be in use"));
    return false;
  }
  if (activity.ok() && !OthersOnGpu(*activity)) return true;
  parts_.queue.DeferBackground(kBusyGpuPoll);
  return false;
}

void Sweeper::Handle(const Job& job) {
  if (!MayStart(job)) return;
  const std::optional<SweepEnd> end = ClaimAndSweep(job);
  // Nobody watches for other processes between sweeps, so only a worker that
  // a client needed may linger.
  dismiss_worker_at_ = SteadyNow();
  if (!job.background && !exclusive_) {
    dismiss_worker_at_ += parts_.options.worker_idle;
  }
  if (end) parts_.queue.Finish(*end);
  if (parts_.options.deepen) {
    deepen_at_ = SteadyNow();
    if (!job.background) deepen_at_ += kBusyGpuPoll;
  }
}

absl::StatusOr<Lookup> Sweeper::FindAnywhere(const Job& job) {
  absl::StatusOr<Lookup> lookup = parts_.store.FindToSweep(job.key);
  if (!Settles(lookup, job.demand)) parts_.remote_sync.Pull(job.key, *lookup);
  return lookup;
}

bool Sweeper::IsFutile(const Job& job, const Lookup& lookup) const {
  if (!HasDeniedWinner(lookup)) return false;
  const auto lessons = lessons_.find(FullKey(job.key));
  return lessons != lessons_.end() &&
         lessons->second.futile_scope == ScopeText(job.demand, lookup);
}

std::optional<SweepEnd> Sweeper::ClaimAndSweep(const Job& job) {
  Cache& cache = parts_.store.cache();
  absl::StatusOr<Lookup> lookup = FindAnywhere(job);
  if (!Settles(lookup, job.demand) &&
      (job.demand.since || !IsFutile(job, *lookup))) {
    if (job.demand.if_more_memory && lookup->entry &&
        !HasMoreMemory(*lookup->entry,
                       parts_.device.activity().value_or(GpuActivity()),
                       parts_.options.sweep)) {
      return MissDecision(v1::MISS_REASON_NO_MEMORY,
                          "no more GPU memory is free than at the last sweep");
    }
    if (std::optional<v1::Decision> pause = backoff_.Check(job)) return *pause;
    // The lease first: a claim is a write, too costly for each poll.
    const auto lease = parts_.remote_sync.TryLease(job.key);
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
    lookup = FindAnywhere(job);
    std::optional<SweepEnd> end;
    const bool sweeps = !Settles(lookup, job.demand);
    if (sweeps) end = SweepAndStore(job, *lookup);
    const bool committed =
        end && std::holds_alternative<Lookup>(*end) && !IsFutile(job, *lookup);
    if (claim.ok() && !committed) {
      cache.Release(job.key, claimant_).IgnoreError();  // Else it expires.
    }
    if (sweeps) return end;
  }
  if (!lookup.ok()) return ErrorDecision(lookup.status());
  return *std::move(lookup);
}

SweepOptions Sweeper::OptionsFor(const Job& job, const Lookup& lookup) const {
  SweepOptions options = parts_.options.sweep;
  options.effort = job.demand.effort;
  options.budget = job.demand.budget;
  options.denials = lookup.denials;
  options.incumbent = lookup.entry;
  // An entry that was searched for under other denials is no better than a
  // provisional one: any result replaces it, and takes no credit for its
  // effort.
  if (lookup.entry && (HasDeniedWinner(lookup) ||
                       (!DenialsCover(job.key, lookup.denials) &&
                        parts_.store.SweptUnderDenial(*lookup.entry)))) {
    options.incumbent->set_provisional(v1::PROVISIONAL_CONTENTION);
  }
  return options;
}

absl::StatusOr<SweepResult> Sweeper::RunSweep(const Job& job,
                                              const Lookup& lookup) {
  v1::CudnnLibrary cudnn;
  *cudnn.mutable_version() = job.key.cudnn();
  cudnn.set_dir(job.demand.cudnn_dir);
  parts_.worker.Use(cudnn, [this, cudnn](const worker::Hello& hello) {
    return parts_.inventory.Confirm(cudnn, hello);
  });
  const std::string name = FullKey(job.key);
  Lessons lessons;
  if (auto known = lessons_.extract(name)) lessons = std::move(known.mapped());
  SweepOptions options = OptionsFor(job, lookup);
  options.unstored_failures = &lessons.failures;

  const Periodic renewal(kClaimTtl / 3, [&] {
    parts_.store.cache().Claim(job.key, claimant_, kClaimTtl).IgnoreError();
  });
  std::optional<Periodic> lookout;
  if (job.background) {
    lookout.emplace(kNeighbourPoll, [this] {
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

  lessons.futile_scope = absl::IsUnimplemented(result.status())
                             ? ScopeText(job.demand, lookup)
                             : "";
  if (!lessons.failures.empty() || !lessons.futile_scope.empty()) {
    if (lessons_.size() >= kMaxKeysWithLessons)
      lessons_.erase(lessons_.begin());
    lessons_.emplace(name, std::move(lessons));
  }
  return result;
}

std::optional<SweepEnd> Sweeper::SweepAndStore(const Job& job, Lookup lookup) {
  parts_.queue.Begin();
  // NVML can take as long to start as the worker does, so both start at once.
  std::future<absl::StatusOr<GpuActivity>> activity;
  if (parts_.worker.pid() == 0) {
    activity = std::async(std::launch::async, &Sweeper::LookAtGpu, this);
  }
  absl::StatusOr<SweepResult> result = RunSweep(job, lookup);
  if (activity.valid()) {
    exclusive_ = activity.get().value_or(GpuActivity()).exclusive;
  }
  if (absl::IsCancelled(result.status())) {
    // Whoever else ends the worker may do so every time.
    if (!parts_.worker.interrupted()) backoff_.Failed(job, result.status());
    parts_.worker.Stop();
    parts_.queue.Defer(absl::ZeroDuration());
    return std::nullopt;
  }
  const bool in_the_way =
      exclusive_ || (result.ok() && MemoryIsLow(result->memory_after));
  if (in_the_way && !parts_.queue.OthersWait()) parts_.worker.Stop();
  // The denial explains more than "no kernel" would.
  if (absl::IsUnimplemented(result.status()) && HasDeniedWinner(lookup)) {
    return lookup;
  }
  if (!result.ok()) return ExplainFailure(job, result.status());

  backoff_.Succeeded(job);
  ++parts_.stats.sweeps;
  parts_.stats.rejected_candidates += NewFailures(result->entry, lookup.entry);
  LogInfo(SweepLogLine(result->entry));

  const Lookup before = lookup;
  // Pins and denials may have changed during the sweep.
  lookup = parts_.store.Find(job.key).value_or(std::move(lookup));
  parts_.remote_sync.Commit(*std::move(result), before, lookup);
  return lookup;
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
      // The problem's own, and cheap: no reason to pause.
      return ErrorDecision(why);
    default:
      parts_.worker.Stop();
      backoff_.Failed(job, why);
      return ErrorDecision(why);
  }
}

}  // namespace tunerd
