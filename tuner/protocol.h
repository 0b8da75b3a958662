// The two ends of the socket between the daemon and a worker.
//
// The daemon starts `tunerd-worker [--cudnn-dir DIR]`, with the GPU as the only
// one in CUDA_VISIBLE_DEVICES, or `tunerd-replay-worker FILE`. Either finds the
// socket as descriptor kWorkerFd, sends a Hello, and then answers each Step
// with a Result until the socket closes. A worker has no CUDA context before
// its first step, so one that is sent none has merely identified the GPU.
#pragma once

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "google/protobuf/message_lite.h"
#include "tuner/runner.h"
#include "tunerd/worker/worker.pb.h"

namespace tunerd {

inline constexpr int kWorkerFd = 3;

// Aborted if the peer has gone. Never raises SIGPIPE.
absl::Status SendMessage(int fd, const google::protobuf::MessageLite& message);

// Aborted if the peer has gone, or `fd` was shut down, or the bytes are no such
// message; DeadlineExceeded after `timeout`, which may be infinite.
absl::Status ReceiveMessage(int fd, absl::Duration timeout,
                            google::protobuf::MessageLite& message);

// A Runner's Aborted becomes a fatal error.
worker::Error ToError(const absl::Status& status);
absl::Status FromError(const worker::Error& error);

// A worker's main loop; returns its exit status. Fills in hello's release.
// `runner` is null if `hello` holds an error.
int ServeSteps(int fd, worker::Hello hello, Runner* runner);

}  // namespace tunerd
