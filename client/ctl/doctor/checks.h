// The checks of `tunerctl doctor`, one function each.
#pragma once

#include <string>
#include <vector>

#include "client/ctl/access/daemons.h"
#include "client/ctl/flags/cudnn_choice.h"
#include "host/gpus.h"

namespace tunerd::ctl::doctor {

enum class Verdict { kOk, kWarning, kFailed, kSkipped };

struct Finding {
  const char* check;
  Verdict verdict;
  std::string detail;  // What was found; for a fault, "cause; cure".
};

// What the checks of the hardware and of NVIDIA's software look at.
struct Machine {
  absl::StatusOr<Driver> driver;
  absl::StatusOr<Gpu> gpu;
  absl::StatusOr<v1::CudnnLibrary> cudnn;  // The client's.
};

// A daemon that listens or that was named, and its answer.
struct Visit {
  Endpoint endpoint;
  absl::StatusOr<v1::GetStatusResponse> status;
};

Finding CheckRecording(const std::string& file);

Finding CheckDriver(const Machine& machine);
Finding CheckGpu(const Machine& machine);
Finding CheckCudnn(const Machine& machine);

// Whether the driver is new enough for the CUDA that cuDNN was built for.
Finding CheckRuntime(const Machine& machine);

// Runs the worker, which takes no CUDA context. A client of a running daemon
// need not have one.
Finding CheckWorker(const Machine& machine, bool daemon_runs);

// Whether one could start, where none runs.
Finding CheckAbsentDaemon(bool system_only);

std::vector<Finding> CheckDaemon(const Visit& visit);

// Whether the daemon, which has answered, can serve the client's cuDNN.
Finding CheckMatch(const Visit& visit, const CudnnChoice& choice,
                   const Machine& machine);

// `own` if this user's daemon must be able to write it.
Finding CheckCache(const std::string& path, bool own);

}  // namespace tunerd::ctl::doctor
