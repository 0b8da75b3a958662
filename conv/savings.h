// The limits of savings.proto, which clients and the daemon share.
#pragma once

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "tunerd/v1/savings.pb.h"

namespace tunerd {

inline constexpr int kMaxSavingsInRequest = 1024;
inline constexpr size_t kMaxSavingLabelBytes = 256;
// The most that heuristic_seconds may be, as a multiple of served_seconds.
inline constexpr double kMaxClaimedGain = 1000;

inline double SavedSeconds(const v1::Saving& saving) {
  return saving.heuristic_seconds() - saving.served_seconds();
}

// Adds the times of `part` to `sum`, whose label stays.
void AddTimes(const v1::Saving& part, v1::Saving& sum);

// "2026-01-31", in UTC. Such texts sort in the order of time.
std::string DayOf(absl::Time time);

// InvalidArgument's message begins with the field's name.
absl::Status CheckSavingsCount(int layers);
absl::Status CheckSavings(const v1::AddSavingsRequest& request);
absl::Status CheckSavings(const v1::ListSavingsRequest& request);

}  // namespace tunerd
