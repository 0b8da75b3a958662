// The flags that shape a request to the daemon.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/time/time.h"
#include "client/ctl/command.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd::ctl {

// What a query can accept.
class ConstraintFlags {
 public:
  void Declare(const Flags& flags);

  // One that never tunes.
  v1::DecideRequest Request() const;

 private:
  std::optional<uint64_t> max_workspace_;
  bool deterministic_ = false;
  bool no_tf32_ = false;
  bool allow_f32_compute_ = false;
};

// How hard a sweep looks.
class EffortFlags {
 public:
  void Declare(const Flags& flags);

  // One that is answered with the best that was found, as dump shows it.
  absl::StatusOr<v1::TuneRequest> Request() const;

 private:
  std::optional<v1::Effort> effort_;
  std::optional<absl::Duration> budget_;
};

}  // namespace tunerd::ctl
