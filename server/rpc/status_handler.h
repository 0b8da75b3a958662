#pragma once

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/clock.h"
#include "server/sweeps/sweeper.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// Handles the calls of tuner.proto that only report. They may wait for the
// disk. Thread-safe.
class StatusHandler {
 public:
  // `sweeper` and its parts must outlive the handler.
  StatusHandler(const Sweeper::Parts& parts, const Sweeper& sweeper)
      : parts_(parts), sweeper_(sweeper) {}

  absl::StatusOr<v1::ListEntriesResponse> ListEntries(
      const v1::ListEntriesRequest& request) const;
  absl::StatusOr<v1::ListRulesResponse> ListRules(
      const v1::ListRulesRequest& request) const;
  v1::GetStatusResponse GetStatus() const;

 private:
  const Sweeper::Parts parts_;
  const Sweeper& sweeper_;
  const absl::Time started_ = Clock::Steady().Now();
};

}  // namespace tunerd
