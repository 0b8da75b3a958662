// The table savings. Each function runs in its caller's transaction, and does
// what Cache's method of the same name says.
#pragma once

#include <sys/types.h>

#include "cache/sqlite/connection.h"
#include "tunerd/v1/savings.pb.h"

namespace tunerd::savings {

// Any user may add savings. These limits keep what one user can store to about
// 20 MB, so that savings cannot push entries out of the cache.
inline constexpr int kLayersKeptApart = 200;  // For one user on one day.
inline constexpr absl::Duration kKeptFor = absl::Hours(24 * 366);
// What 64 GPUs could run in a day.
inline constexpr absl::Duration kMostServedInADay = absl::Hours(24 * 64);

absl::Status Add(sql::Connection& db, uid_t user,
                 const v1::AddSavingsRequest& request, absl::Time now);

absl::StatusOr<v1::ListSavingsResponse> List(
    sql::Connection& db, const v1::ListSavingsRequest& request);

}  // namespace tunerd::savings
