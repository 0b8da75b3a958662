// What import and clear need to know beyond Store.
#pragma once

#include <optional>
#include <string>

#include "client/ctl/access/daemons.h"

namespace tunerd::ctl {

// The running daemon, of those that `globals` covers, whose cache is `path`.
// Empty if there is none, and always with a `db` from --db.
absl::StatusOr<std::optional<Daemon>> DaemonOfCache(const Globals& globals,
                                                    const std::string& db,
                                                    const std::string& path);

}  // namespace tunerd::ctl
