#include "client/resolver/daemon_link.h"

#include <atomic>
#include <map>
#include <memory>
#include <system_error>
#include <thread>

#include "absl/synchronization/notification.h"
#include "base/proto_time.h"
#include "base/status.h"
#include "base/text.h"
#include "client/job/messages.h"
#include "conv/names.h"
#include "host/files.h"
#include "host/paths.h"
#include "host/user_daemon.h"

namespace tunerd {
namespace {

// How often a waiting client checks that the daemon still answers.
constexpr absl::Duration kWatchPeriod = absl::Milliseconds(250);

// Never destroyed: a channel's destructor hangs a forked child in exit(), and
// an abandoned wait may still be using it.
Connection* ConnectionTo(const std::string& socket) {
  static auto& mutex = *new absl::Mutex;
  static auto& connections = *new std::map<std::string, Connection>;
  const absl::MutexLock lock(&mutex);
  return &connections.try_emplace(socket, socket).first->second;
}

bool SameRelease(const v1::CudnnVersion& a, const v1::CudnnVersion& b) {
  return a.version() == b.version() && a.cuda_major() == b.cuda_major();
}

// Checks that the response is for the caller's GPU model and cuDNN. A socket
// that the user names may belong to another GPU, or to a replay.
absl::Status CheckResponse(const CallerIdentity& caller, int problems,
                           const v1::DecideResponse& response) {
  const v1::DeviceModel& model = response.device();
  if (model.name() != caller.model.name() ||
      model.compute_capability() != caller.model.compute_capability() ||
      model.sm_count() != caller.model.sm_count()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the daemon's GPU (", model.name(), ") is not of this one's model (",
        caller.model.name(), "); check TUNERD_SOCKET"));
  }
  if (!SameRelease(response.cudnn(), caller.cudnn.version()) ||
      response.decisions_size() != problems) {
    return absl::FailedPreconditionError(
        "the daemon answered another question than was asked");
  }
  return absl::OkStatus();
}

// A wait runs on a thread of its own, so that the caller can abandon it. It
// could otherwise block for ever: the daemon may freeze, or the GPU may be
// running a kernel that waits for this process, as a collective does.
struct PendingWait {
  void Run(Connection& connection, v1::DecideRequest request,
           absl::Time deadline, const SynchronizeFn& synchronize) {
    const absl::Status synchronized = synchronize();
    const absl::Duration left = deadline - Clock::Steady().Now();
    if (synchronized.ok() && left > absl::ZeroDuration() && !abandoned) {
      asking = true;
      *request.mutable_max_wait() = ToProto(left);
      response = connection.Decide(request, left + DaemonLink::kTimeout);
    } else {
      response = NotIdle(synchronized.message());
    }
    done.Notify();
  }

  static absl::Status NotIdle(absl::string_view cause) {
    return absl::AbortedError(
        absl::StrCat("the GPU did not come to rest for a sweep",
                     cause.empty() ? "" : ": ", cause));
  }

  std::atomic<bool> asking = false;
  std::atomic<bool> abandoned = false;
  absl::Notification done;
  absl::StatusOr<v1::DecideResponse> response;  // Valid once done.
};

// Returns the wait's response. Abandons the wait if the GPU is still busy at
// the deadline, or if the daemon stops answering health checks.
absl::StatusOr<v1::DecideResponse> Watch(PendingWait& wait,
                                         Connection& connection,
                                         absl::Time deadline) {
  while (!wait.done.WaitForNotificationWithTimeout(kWatchPeriod)) {
    absl::Status fault;
    if (wait.asking) {
      // Any other fault ends the wait's own call.
      const absl::Status health = connection.CheckHealth(DaemonLink::kTimeout);
      if (absl::IsDeadlineExceeded(health)) fault = health;
    } else if (Clock::Steady().Now() >= deadline) {
      fault = PendingWait::NotIdle("");
    }
    if (!fault.ok()) {
      wait.abandoned = true;
      return fault;
    }
  }
  return std::move(wait.response);
}

}  // namespace

DaemonLink::DaemonLink(const ClientSettings& settings, const Clock& clock,
                       WaitLedger& ledger, CallerIdentity caller)
    : settings_(settings),
      clock_(clock),
      ledger_(ledger),
      caller_(std::move(caller)) {}

absl::StatusOr<v1::DecideResponse> DaemonLink::Ask(
    const v1::DecideRequest& request) {
  ASSIGN_OR_RETURN(Connection * connection, Connect());
  auto response = connection->Decide(request, kTimeout);
  // A user's daemon exits when idle, and removes its socket. That is not a
  // fault, so start it again at once.
  if (absl::IsUnavailable(response.status()) && settings_.autostart &&
      !PathExists(connection->socket())) {
    {
      const absl::MutexLock lock(&mutex_);
      connection_ = nullptr;
    }
    ASSIGN_OR_RETURN(connection, Connect());
    response = connection->Decide(request, kTimeout);
  }
  return Validate(request.problems_size(), std::move(response));
}

absl::StatusOr<v1::DecideResponse> DaemonLink::Await(
    v1::DecideRequest request, absl::Duration most, SynchronizeFn synchronize) {
  ASSIGN_OR_RETURN(Connection* const connection, Connect());
  const absl::Time deadline = Clock::Steady().Now() + most;
  const int problems = request.problems_size();
  request.set_on_miss(v1::ON_MISS_WAIT);
  const auto wait = std::make_shared<PendingWait>();
  try {
    std::thread(&PendingWait::Run, wait, std::ref(*connection),
                std::move(request), deadline, std::move(synchronize))
        .detach();
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start a thread: ", error.what()));
  }
  return Validate(problems, Watch(*wait, *connection, deadline));
}

std::string DaemonLink::socket() {
  const absl::MutexLock lock(&mutex_);
  return connection_ != nullptr ? connection_->socket() : "";
}

absl::StatusOr<Connection*> DaemonLink::Connect() {
  const absl::MutexLock lock(&mutex_);
  if (connection_ != nullptr) return connection_;
  if (clock_.Now() < retry_at_) return fault_;
  absl::StatusOr<Connection*> found = Find();
  if (found.ok()) {
    if (absl::Status fault = CheckRemote(**found); !fault.ok()) found = fault;
  }
  if (found.ok()) {
    connection_ = *found;
  } else {
    BackOff(found.status());
  }
  return found;
}

absl::StatusOr<Connection*> DaemonLink::Find() {
  if (!settings_.socket.empty()) return ConnectionTo(settings_.socket);

  std::string why = "no daemon runs for " + caller_.uuid;
  if (const std::string system = SystemSocket(caller_.uuid);
      IsListening(system)) {
    Connection* connection = ConnectionTo(system);
    ASSIGN_OR_RETURN(const v1::GetStatusResponse status,
                     connection->GetStatus(kTimeout));
    const v1::CudnnVersion& ours = caller_.cudnn.version();
    for (const v1::CudnnLibrary& library : status.cudnns()) {
      if (SameRelease(library.version(), ours)) return connection;
    }
    why = absl::StrCat("the system's daemon lacks cuDNN ", FormatCudnn(ours));
  }

  const absl::StatusOr<std::string> own =
      may_start_ ? StartOwn() : UserSocket(caller_.uuid);
  if (!own.ok()) return absl::UnavailableError(own.status().message());
  if (!IsListening(*own)) return absl::UnavailableError(why);
  return ConnectionTo(*own);
}

absl::StatusOr<std::string> DaemonLink::StartOwn() {
  const absl::Duration budget = settings_.WaitBudget() - ledger_.Spent();
  const absl::Time start = clock_.Now();
  absl::StatusOr<std::string> socket =
      EnsureUserDaemon(caller_.uuid, caller_.cudnn.dir(), StartLimit(budget));
  if (absl::IsDeadlineExceeded(socket.status())) {
    may_start_ = false;  // It may yet come up, and another would hang too.
    ledger_.Charge(start, clock_.Now());
  }
  return socket;
}

absl::Status DaemonLink::CheckRemote(Connection& connection) {
  if (warned_of_remote_ || RemoteFromEnvironment().empty()) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const v1::GetStatusResponse status,
                   connection.GetStatus(kTimeout));
  const std::string warning = Printable(IgnoredRemoteWarning(status));
  if (!warning.empty()) {
    warned_of_remote_ = true;
    WarnOnceInJob(settings_.job_dir.c_str(), "remote", warning.c_str());
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::DecideResponse> DaemonLink::Validate(
    int problems, absl::StatusOr<v1::DecideResponse> response) {
  const absl::Status status = response.ok()
                                  ? CheckResponse(caller_, problems, *response)
                                  : response.status();
  if (status.ok()) return response;
  if (!absl::IsAborted(status)) {
    const absl::MutexLock lock(&mutex_);
    BackOff(status);
  }
  return status;
}

void DaemonLink::BackOff(const absl::Status& fault) {
  const bool costly = absl::IsDeadlineExceeded(fault) || may_start_;
  connection_ = nullptr;
  fault_ = fault;
  retry_at_ = clock_.Now() + (costly ? kLongBackoff : kShortBackoff);
}

}  // namespace tunerd
