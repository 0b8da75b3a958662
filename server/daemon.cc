#include "server/daemon.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "server/common/log.h"

namespace tunerd {
namespace {

constexpr absl::Duration kFlushInterval = absl::Seconds(5);
constexpr absl::Duration kDrainPoll = absl::Milliseconds(200);

}  // namespace

Daemon::Daemon(DaemonOptions options, ServedDevice device,
               std::unique_ptr<Cache> cache, std::unique_ptr<remote::Tier> tier)
    : options_(std::move(options)),
      device_(std::move(device)),
      storage_(std::move(cache), std::move(tier)),
      worker_(options_.worker, device_, stats_),
      queue_(options_.max_queue, [this] { worker_.Interrupt(); }),
      waiting_calls_(options_.max_waiting_calls),
      drain_(options_, device_, queue_) {}

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Create(DaemonOptions options,
                                                       ServedDevice device) {
  std::unique_ptr<remote::Tier> tier;
  if (!options.remote.empty()) {
    ASSIGN_OR_RETURN(tier, remote::Tier::Open(
                               {options.remote, options.remote_password_file}));
  }
  ASSIGN_OR_RETURN(auto cache, Cache::Open(options.db, options.cache));
  std::unique_ptr<Daemon> daemon(new Daemon(std::move(options),
                                            std::move(device), std::move(cache),
                                            std::move(tier)));
  RETURN_IF_ERROR(daemon->Init());
  return daemon;
}

absl::Status Daemon::Init() {
  ASSIGN_OR_RETURN(inventory_, GpuInventory::Learn(options_, device_,
                                                   storage_.cache(), worker_));
  const Sweeper::Parts parts = {options_, device_, *inventory_, storage_,
                                queue_,   worker_, stats_,      drain_};
  ASSIGN_OR_RETURN(sweeper_, Sweeper::Create(parts));
  tuner_handler_ = std::make_unique<TunerHandler>(
      PendingCall::Parts{storage_, queue_, waiting_calls_, stats_},
      *inventory_);
  status_handler_ = std::make_unique<StatusHandler>(parts, *sweeper_);
  admin_handler_ =
      std::make_unique<AdminHandler>(storage_, *inventory_, drain_, worker_);
  drain_.Refresh();
  return absl::OkStatus();
}

Daemon::~Daemon() {
  drain_.Stop();
  drain_poller_.reset();
  sweeper_.reset();
  flusher_.reset();
  Flush();
}

void Daemon::Start() {
  sweeper_->Start();
  // main logs these at startup, so Flush must not repeat them.
  logged_warnings_ = storage_.cache().Warnings();
  flusher_.emplace(kFlushInterval, [this] { Flush(); });
  if (drain_.needs_polling()) {
    drain_poller_.emplace(kDrainPoll, [this] { drain_.Refresh(); });
  }
}

void Daemon::Stop() {
  drain_.Stop();
  sweeper_->Stop();
}

void Daemon::Flush() {
  storage_.Flush();
  std::vector<std::string> warnings = storage_.cache().Warnings();
  for (const std::string& warning : warnings) {
    if (std::ranges::count(logged_warnings_, warning) == 0) LogWarning(warning);
  }
  logged_warnings_ = std::move(warnings);
}

}  // namespace tunerd
