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

// Keeps the first `most` layers apart. It adds up the others, and any that has
// no label, in one row without a label.
class FirstLayers {
 public:
  explicit FirstLayers(int most) : most_(most) {}

  void Add(const v1::Saving& layer);

  // The sum of the others comes last, unless it is zero.
  google::protobuf::RepeatedPtrField<v1::Saving> Rows() const;

 private:
  const int most_;
  google::protobuf::RepeatedPtrField<v1::Saving> kept_;
  v1::Saving others_;
};

// "2026-01-31", in UTC. Such texts sort in the order of time.
std::string DayOf(absl::Time time);

// InvalidArgument's message begins with the field's name.
absl::Status CheckSavingsCount(int layers);
absl::Status CheckSavings(const v1::AddSavingsRequest& request);
absl::Status CheckSavings(const v1::ListSavingsRequest& request);

}  // namespace tunerd
