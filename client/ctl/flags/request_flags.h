// The flags that shape a request to the daemon.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/time/time.h"
#include "client/ctl/flags/flags.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd::ctl {

// The flags that limit which kernels a query accepts.
class ConstraintFlags {
 public:
  void Declare(const Flags& flags);

  // A request that never starts a sweep.
  v1::DecideRequest Request() const;

 private:
  std::optional<uint64_t> max_workspace_;
  bool deterministic_ = false;
  bool no_tf32_ = false;
  bool allow_f32_compute_ = false;
};

// The flags that set how long a sweep searches.
class EffortFlags {
 public:
  void Declare(const Flags& flags);

  // A request without constraints, so that its answer is the one that dump
  // shows.
  absl::StatusOr<v1::TuneRequest> Request() const;

 private:
  std::optional<v1::Effort> effort_;
  std::optional<absl::Duration> budget_;
};

}  // namespace tunerd::ctl
