#include "server/daemon.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/proto_time.h"
#include "base/release.h"
#include "base/status.h"
#include "conv/key.h"
#include "conv/names.h"
#include "conv/problem.h"
#include "conv/select.h"
#include "host/files.h"
#include "host/paths.h"
#include "server/common/log.h"

namespace tunerd {
namespace {

constexpr absl::Duration kFlushInterval = absl::Seconds(5);
// Root cannot call a user's daemon, which has to look for the marker.
constexpr absl::Duration kDrainPoll = absl::Milliseconds(200);
constexpr int kMaxPageSize = 500;
// A killed process goes at once, unless the driver is stuck.
constexpr absl::Duration kDrainTimeout = absl::Seconds(20);

v1::Decision DrainedMiss() {
  return MissDecision(v1::MISS_REASON_DRAINED,
                      "the GPU is drained: no sweeps until that is lifted");
}

// The candidate of `lookup`'s ranking that `request` means.
absl::StatusOr<v1::Candidate> CandidateToPin(const v1::Key& key,
                                             const Lookup& lookup,
                                             const v1::SetPinRequest& request) {
  if (!lookup.entry || lookup.entry->ranking().empty()) {
    return absl::NotFoundError(
        "problem: no kernel has been verified for it; tune it first");
  }
  const auto& ranking = lookup.entry->ranking();
  auto found = ranking.begin();
  if (request.has_choice()) {
    v1::Choice choice = request.choice();
    if (choice.compute_type() == v1::DATA_TYPE_UNSPECIFIED) {
      choice.set_compute_type(key.problem().compute_type());
    }
    found = std::find_if(found, ranking.end(), [&](const v1::Candidate& c) {
      return ChoiceKey(c.choice()) == ChoiceKey(choice);
    });
  }
  if (found == ranking.end()) {
    return absl::InvalidArgumentError(
        "choice: not in the entry's ranking, and so not verified");
  }
  if (const auto* denial = FindDenial(key, found->choice(), lookup.denials)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "choice: ", FormatChoice(key.problem().pass(), found->choice()),
        " is denied: ", denial->reason()));
  }
  return *found;
}

}  // namespace

Core::Core(DaemonOptions options, ServedDevice device,
           std::unique_ptr<Cache> cache, std::unique_ptr<remote::Tier> tier)
    : options_(std::move(options)),
      device_(std::move(device)),
      started_(Clock::Steady().Now()),
      system_marker_(options_.system || device_.uuid.empty()
                         ? ""
                         : DrainMarker(SystemSocket(device_.uuid))),
      store_(std::move(cache)),
      remote_sync_(std::move(tier), store_),
      worker_(options_.worker, device_, stats_),
      queue_(options_.max_queue, [this] { worker_.Interrupt(); }),
      room_(options_.max_waiting_calls),
      drained_(PathExists(DrainMarker(options_.socket))) {}

absl::StatusOr<std::unique_ptr<Core>> Core::Create(DaemonOptions options,
                                                   ServedDevice device) {
  std::unique_ptr<remote::Tier> tier;
  if (!options.remote.empty()) {
    ASSIGN_OR_RETURN(tier, remote::Tier::Open(
                               {options.remote, options.remote_password_file}));
  }
  ASSIGN_OR_RETURN(auto cache, Cache::Open(options.db, options.cache));
  std::unique_ptr<Core> core(new Core(std::move(options), std::move(device),
                                      std::move(cache), std::move(tier)));
  Core& c = *core;
  ASSIGN_OR_RETURN(
      c.inventory_,
      GpuInventory::Learn(c.options_, c.device_, c.store_.cache(), c.worker_));
  c.tuner_handler_.emplace(Wait::Parts{c.store_, c.queue_, c.room_, c.stats_},
                           *c.inventory_, c.remote_sync_);
  ASSIGN_OR_RETURN(
      c.sweeper_, Sweeper::Create({c.options_, c.device_, *c.inventory_,
                                   c.store_, c.queue_, c.worker_, c.stats_,
                                   c.remote_sync_, [&c] { c.FollowDrain(); }}));
  c.FollowDrain();
  return core;
}

Core::~Core() {
  {
    absl::MutexLock lock(&drain_mutex_);
    stopped_ = true;
  }
  drain_watch_.reset();
  sweeper_.reset();
  flusher_.reset();
  Flush();
}

void Core::Flush() {
  store_.Flush();
  std::vector<std::string> warnings = store_.cache().Warnings();
  for (const std::string& warning : warnings) {
    if (std::ranges::count(logged_warnings_, warning) == 0) LogWarning(warning);
  }
  logged_warnings_ = std::move(warnings);
}

void Core::Start() {
  sweeper_->Start();
  // The daemon logs these with its start.
  logged_warnings_ = store_.cache().Warnings();
  flusher_.emplace(kFlushInterval, [this] { Flush(); });
  if (!system_marker_.empty()) {
    drain_watch_.emplace(kDrainPoll, [this] { FollowDrain(); });
  }
}

void Core::FollowDrain() {
  absl::MutexLock lock(&drain_mutex_);
  if (!stopped_) ApplyDrain();
}

void Core::ApplyDrain() {
  const bool drained =
      drained_ || (!system_marker_.empty() && PathExists(system_marker_));
  if (drained == queue_.refusing()) return;
  if (drained) {
    queue_.Refuse(DrainedMiss());
  } else {
    queue_.Reopen();
  }
  LogInfo(drained ? "drained" : "the drain is lifted");
}

void Core::Stop() {
  absl::MutexLock lock(&drain_mutex_);
  stopped_ = true;
  sweeper_->Stop();
}

absl::StatusOr<v1::ListEntriesResponse> Core::ListEntries(
    const v1::ListEntriesRequest& request) {
  int64_t cursor = 0;
  if (!request.page_token().empty() &&
      (!absl::SimpleAtoi(request.page_token(), &cursor) || cursor < 0)) {
    return absl::InvalidArgumentError("page_token: not from a previous page");
  }
  if (request.page_size() < 0) {
    return absl::InvalidArgumentError("page_size: must not be negative");
  }
  const int size = request.page_size() == 0
                       ? kMaxPageSize
                       : std::min(request.page_size(), kMaxPageSize);
  ASSIGN_OR_RETURN(Cache::Page page,
                   store_.cache().List(request.filter(), cursor, size));
  v1::ListEntriesResponse response;
  for (v1::Entry& entry : page.entries) {
    *response.add_entries() = std::move(entry);
  }
  if (page.next != 0) response.set_next_page_token(absl::StrCat(page.next));
  return response;
}

absl::StatusOr<v1::ListRulesResponse> Core::ListRules() {
  ASSIGN_OR_RETURN(const auto pins, store_.cache().Pins());
  ASSIGN_OR_RETURN(const auto denials, store_.cache().Denials());
  v1::ListRulesResponse response;
  response.mutable_pins()->Add(pins.begin(), pins.end());
  response.mutable_denials()->Add(BuiltInDenials().begin(),
                                  BuiltInDenials().end());
  response.mutable_denials()->Add(denials.begin(), denials.end());
  return response;
}

v1::GetStatusResponse Core::GetStatus() {
  v1::GetStatusResponse status;
  status.set_version(Release());
  status.set_pid(getpid());
  *status.mutable_uptime() = ToProto(Clock::Steady().Now() - started_);
  *status.mutable_device() = inventory_->model();
  status.set_uuid(device_.uuid);
  status.set_driver_version(device_.driver_version);
  status.set_replay_file(device_.replay_file);
  for (v1::CudnnLibrary& library : inventory_->Libraries()) {
    *status.add_cudnns() = std::move(library);
  }
  status.set_user_daemon(options_.user);
  status.set_db_path(store_.cache().path());
  status.set_remote(options_.remote);
  if (const absl::StatusOr<uint64_t> count = store_.cache().Count();
      count.ok()) {
    status.set_entries(*count);
  } else {
    status.add_warnings(
        absl::StrCat("cannot read the cache: ", count.status().message()));
  }
  status.set_queue_depth(queue_.depth());
  status.set_worker_pid(worker_.pid());
  status.set_drained(queue_.refusing());
  *status.mutable_counters() = stats_.Snapshot();
  v1::Limits& limits = *status.mutable_limits();
  limits.set_max_message_bytes(kMaxMessageBytes);
  limits.set_max_batch(kMaxBatch);
  limits.set_max_queue(options_.max_queue);
  limits.set_max_waiting_calls(options_.max_waiting_calls);
  for (const auto& warnings :
       {inventory_->Warnings(), store_.Warnings(), sweeper_->Warnings()}) {
    status.mutable_warnings()->Add(warnings.begin(), warnings.end());
  }
  if (const remote::Tier* tier = remote_sync_.tier()) {
    for (const std::string& warning : tier->Warnings())
      status.add_warnings(warning);
  }
  return status;
}

absl::StatusOr<v1::ClearResponse> Core::Clear(const v1::ClearRequest& request) {
  v1::ClearResponse response;
  remote::Tier* const tier = remote_sync_.tier();
  if (tier != nullptr) response.set_remote(tier->url());
  // The tier first, or what is cleared here could come back from it.
  if (request.shared()) {
    if (tier == nullptr) {
      return absl::FailedPreconditionError(
          "shared: the daemon was started without a shared tier");
    }
    ASSIGN_OR_RETURN(const uint64_t shared, tier->Clear(request));
    response.set_shared_entries(shared);
  }
  ASSIGN_OR_RETURN(const uint64_t entries, store_.Clear(request));
  if (!request.dry_run()) LogInfo(absl::StrCat("cleared entries: ", entries));
  response.set_entries(entries);
  response.set_db_path(store_.cache().path());
  return response;
}

absl::StatusOr<v1::ImportResponse> Core::Import(
    absl::FunctionRef<bool(v1::ExportLine&)> read) {
  Cache& cache = store_.cache();
  ASSIGN_OR_RETURN(Spool spool, Spool::Create(ParentFolder(cache.path())));
  v1::ExportLine line;
  for (int64_t number = 1; read(line); ++number) {
    RETURN_IF_ERROR(Annotate(spool.Add(line), absl::StrCat("line ", number)));
  }
  ASSIGN_OR_RETURN(v1::ImportResponse response, cache.Import(spool));
  LogInfo(absl::StrCat("imported entries: ",
                       response.added() + response.replaced()));
  return response;
}

absl::Status Core::Drain(const v1::DrainRequest& request) {
  {
    const std::string marker = DrainMarker(options_.socket);
    absl::MutexLock lock(&drain_mutex_);
    if (stopped_) return absl::UnavailableError("the daemon is stopping");
    if (request.lift()) {
      if (unlink(marker.c_str()) != 0 && errno != ENOENT) {
        return absl::ErrnoToStatus(errno, "cannot remove " + marker);
      }
      drained_ = false;
      ApplyDrain();
      if (!queue_.refusing()) return absl::OkStatus();
      return absl::FailedPreconditionError(
          absl::StrCat("the machine's owner has drained the GPU (",
                       system_marker_, " exists), and alone can lift that"));
    }
    if (!UniqueFd(open(marker.c_str(),
                       O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644))
             .valid()) {
      return absl::ErrnoToStatus(errno, "cannot create " + marker);
    }
    drained_ = true;
    ApplyDrain();
  }
  if (worker_.AwaitGone(kDrainTimeout)) return absl::OkStatus();
  return absl::DeadlineExceededError(
      absl::StrCat("sweeps have stopped, but worker ", worker_.pid(),
                   " is still on the GPU: its driver may be stuck"));
}

absl::StatusOr<v1::SetPinResponse> Core::SetPin(
    const v1::SetPinRequest& request) {
  v1::Key key;
  *key.mutable_device() = inventory_->model();
  *key.mutable_cudnn() = inventory_->Complete(request.cudnn());
  ASSIGN_OR_RETURN(*key.mutable_problem(), Canonicalize(request.problem()));
  v1::SetPinResponse response;
  if (request.remove()) {
    RETURN_IF_ERROR(store_.cache().RemovePin(key));
    LogInfo("unpinned " + Describe(key.problem()));
    return response;
  }
  ASSIGN_OR_RETURN(const Lookup lookup, store_.Find(key));
  v1::Pin& pin = *response.mutable_pin();
  ASSIGN_OR_RETURN(*pin.mutable_candidate(),
                   CandidateToPin(key, lookup, request));
  *pin.mutable_key() = key;
  pin.set_reason(request.reason());
  RETURN_IF_ERROR(store_.cache().PutPin(pin));
  LogInfo(absl::StrCat("pinned ", Describe(key.problem()), ": ", pin.reason()));
  return response;
}

absl::Status Core::SetDenial(const v1::SetDenialRequest& request) {
  const v1::Denial& denial = request.denial();
  RETURN_IF_ERROR(CheckDenial(denial));
  if (!request.remove() && denial.reason().empty()) {
    return absl::InvalidArgumentError("reason: is required");
  }
  RETURN_IF_ERROR(request.remove() ? store_.cache().RemoveDenial(denial)
                                   : store_.cache().PutDenial(denial));
  LogInfo(absl::StrCat(request.remove() ? "lifted the denial " : "denied ",
                       denial.ShortDebugString()));
  return absl::OkStatus();
}

}  // namespace tunerd
