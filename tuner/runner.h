#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/time/time.h"
#include "tunerd/worker/worker.pb.h"

namespace tunerd {

// Whatever carries out the search's steps: a GPU, a recording, or a worker
// process with either inside. It serves one thread at a time.
class Runner {
 public:
  virtual ~Runner() = default;

  // Carries out one step, and never returns a Result that holds an Error.
  // These codes cost the step alone:
  //   Unimplemented      cuDNN refuses the kernel or the list (or a recording
  //                      lacks it).
  //   ResourceExhausted  the GPU lacks the memory.
  //   Internal           cuDNN built the kernel and would not run it.
  //   Aborted            the worker ended, or its context was ruined. See
  //                      KernelFault().
  //   DeadlineExceeded   it outlasted `timeout`, and the worker was killed.
  // After the last two no problem is open, and the next step starts a new
  // worker. Any other code ends the sweep:
  //   Cancelled          the daemon wants the GPU left alone.
  //   Unavailable        another process holds the GPU exclusively.
  //   NotFound           a recording lacks the problem.
  //   FailedPrecondition there is no usable worker, driver, GPU or cuDNN.
  //
  // Only a runner that owns a process can enforce `timeout`.
  virtual absl::StatusOr<worker::Result> Do(const worker::Step& step,
                                            absl::Duration timeout) = 0;

  // The clock that budgets run on.
  virtual absl::Time Now() const = 0;
};

inline constexpr char kKernelFaultPayload[] = "tunerd/kernel-fault";

// The Aborted of a worker whose own code failed, as with an illegal address on
// the GPU or SIGSEGV on the host. Other ends of a worker, such as SIGKILL, say
// nothing against the kernel that was running.
inline absl::Status KernelFault(absl::string_view message) {
  absl::Status status = absl::AbortedError(message);
  status.SetPayload(kKernelFaultPayload, absl::Cord());
  return status;
}

inline bool IsKernelFault(const absl::Status& status) {
  return status.GetPayload(kKernelFaultPayload).has_value();
}

}  // namespace tunerd
