#include "client/ctl/run/route.h"

#include "host/paths.h"
#include "host/user_daemon.h"

namespace tunerd::ctl {

std::map<std::string, const job::Record*> RoutesOf(
    absl::Span<const job::Record> log) {
  std::map<std::string, const job::Record*> routes;
  for (const job::Record& record : log) {
    if (!record.socket().empty()) routes[record.gpu_uuid()] = &record;
  }
  return routes;
}

absl::Status EnsureListening(const job::Record& route) {
  if (IsListening(route.socket())) return absl::OkStatus();
  if (UserSocket(route.gpu_uuid()).value_or("") != route.socket()) {
    return absl::UnavailableError("no daemon listens on " + route.socket());
  }
  return EnsureUserDaemon(route.gpu_uuid(), route.cudnn().dir(), kRouteTimeout)
      .status();
}

}  // namespace tunerd::ctl
