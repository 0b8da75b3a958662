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
  std::string detail;  // What was found; for a fault, "cause; fix".
};

// The driver, GPU and cuDNN that were found on this machine.
struct NvidiaStack {
  absl::StatusOr<Driver> driver;
  absl::StatusOr<Gpu> gpu;
  absl::StatusOr<v1::CudnnLibrary> cudnn;  // The client's.
};

// The status of a daemon that is listening, or that --socket named.
struct DaemonReply {
  Endpoint endpoint;
  absl::StatusOr<v1::GetStatusResponse> status;
};

Finding CheckRecording(const std::string& file);

Finding CheckDriver(const NvidiaStack& stack);
Finding CheckGpu(const NvidiaStack& stack);
Finding CheckCudnn(const NvidiaStack& stack);

// Whether the driver is new enough for the CUDA that cuDNN was built for.
Finding CheckRuntime(const NvidiaStack& stack);

// Runs the worker, which takes no CUDA context. A client of a running daemon
// need not have one.
Finding CheckWorker(const NvidiaStack& stack, bool daemon_runs);

// For when no daemon runs: checks that one could start.
Finding CheckAbsentDaemon(bool system_only);

std::vector<Finding> CheckDaemon(const DaemonReply& reply);

// Whether the daemon, which has answered, can serve the client's cuDNN.
Finding CheckMatch(const DaemonReply& reply, const CudnnChoice& choice,
                   const NvidiaStack& stack);

// `own` says that this user's daemon must be able to write the cache.
Finding CheckCache(const std::string& path, bool own);

}  // namespace tunerd::ctl::doctor
