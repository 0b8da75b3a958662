#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "conv/export.h"
#include "tunerd/v1/admin.pb.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// The calls to one daemon, with gRPC's headers kept out of sight. Thread-safe;
// a forked child must neither use nor destroy its parent's.
//
// It connects at the first call, and again at once after a restart of the
// daemon: a call that finds the old connection dead is sent once more, except
// Tune, AddSavings and the admin calls, which always connect afresh. Statuses
// are the daemon's; Unavailable, naming the socket and the cause, if nothing
// listens; DeadlineExceeded after `timeout`.
class Connection {
 public:
  // `socket` is the client socket's path. With a finite `watch_period`, a
  // FreezeWatch runs beside each call, and ends it with DeadlineExceeded if the
  // daemon stops answering health checks.
  explicit Connection(const std::string& socket,
                      absl::Duration watch_period = absl::InfiniteDuration());
  ~Connection();

  const std::string& socket() const;

  // The standard health check.
  absl::Status CheckHealth(absl::Duration timeout);

  absl::StatusOr<v1::DecideResponse> Decide(const v1::DecideRequest& request,
                                            absl::Duration timeout);
  absl::Status Tune(const v1::TuneRequest& request, absl::Duration timeout,
                    const std::function<void(const v1::TuneResponse&)>& report);
  absl::StatusOr<v1::ListEntriesResponse> ListEntries(
      const v1::ListEntriesRequest& request, absl::Duration timeout);
  // Pins come with their rewrites.
  absl::StatusOr<v1::ListRulesResponse> ListRules(absl::Duration timeout);
  absl::StatusOr<v1::GetStatusResponse> GetStatus(absl::Duration timeout);
  absl::Status AddSavings(const v1::AddSavingsRequest& request,
                          absl::Duration timeout);
  absl::StatusOr<v1::ListSavingsResponse> ListSavings(
      const v1::ListSavingsRequest& request, absl::Duration timeout);

  // These go to the admin socket.
  absl::StatusOr<v1::ClearResponse> Clear(const v1::ClearRequest& request,
                                          absl::Duration timeout);
  absl::Status Drain(const v1::DrainRequest& request, absl::Duration timeout);
  absl::StatusOr<v1::SetPinResponse> SetPin(const v1::SetPinRequest& request,
                                            absl::Duration timeout);
  absl::Status SetDenial(const v1::SetDenialRequest& request,
                         absl::Duration timeout);
  // `lines` calls its argument with each line of an export. If it fails, so
  // does this, and nothing is stored.
  absl::StatusOr<v1::ImportResponse> Import(
      absl::FunctionRef<absl::Status(ExportVisitor)> lines,
      absl::Duration timeout);

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

}  // namespace tunerd
