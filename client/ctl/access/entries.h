// Reads whole entries from a daemon.
#pragma once

#include <functional>

#include "client/ctl/access/daemons.h"

namespace tunerd::ctl {

inline constexpr int kPageEntries = 256;

// Holds one page at a time, and stops when `visit` returns false.
absl::Status ForEachEntry(const ConnectedDaemon& daemon,
                          const v1::Filter& filter,
                          const std::function<bool(const v1::Entry&)>& visit);

// The entry of a canonical problem for the tuner's GPU model and cuDNN. If
// there is none, one that has only the key.
absl::StatusOr<v1::Entry> FetchEntry(const TunerClient& tuner,
                                     const v1::Problem& problem);

}  // namespace tunerd::ctl
