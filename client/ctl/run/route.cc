#include "client/ctl/run/route.h"

#include "host/paths.h"
#include "host/user_daemon.h"

namespace tunerd::ctl {

absl::Status EnsureListening(const job::Record& route) {
  if (IsListening(route.socket())) return absl::OkStatus();
  if (UserSocket(route.gpu_uuid()).value_or("") != route.socket()) {
    return absl::UnavailableError("no daemon listens on " + route.socket());
  }
  return EnsureUserDaemon(route.gpu_uuid(), route.cudnn().dir(), kRouteTimeout)
      .status();
}

}  // namespace tunerd::ctl
