#include "client/ctl/access/import_target.h"

#include "host/files.h"
#include "host/user_daemon.h"

namespace tunerd::ctl {

absl::StatusOr<std::optional<Daemon>> DaemonOfCache(const Globals& globals,
                                                    const std::string& db,
                                                    const std::string& path) {
  if (!db.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints,
                   FindEndpoints(globals));
  for (const Endpoint& endpoint : endpoints) {
    if (!IsListening(endpoint.socket)) continue;
    absl::StatusOr<Daemon> daemon = ConnectDaemon(endpoint.socket);
    if (daemon.ok() && Canonical(daemon->status.db_path()) == Canonical(path)) {
      return *std::move(daemon);
    }
  }
  return std::nullopt;
}

}  // namespace tunerd::ctl
