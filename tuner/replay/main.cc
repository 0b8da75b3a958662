// tunerd-replay-worker: a worker that answers from a recording.

#include <iostream>

#include "tuner/protocol.h"
#include "tuner/replay/player.h"

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] == '-') {
    std::cerr << "tunerd starts this program for --device replay:FILE.\n";
    return 2;
  }
  tunerd::worker::Hello hello;
  absl::StatusOr<tunerd::Recording> recording = tunerd::ReadRecording(argv[1]);
  if (!recording.ok()) {
    *hello.mutable_error() = tunerd::ToError(
        absl::FailedPreconditionError(recording.status().message()));
    return tunerd::ServeSteps(tunerd::kWorkerFd, hello, nullptr);
  }
  *hello.mutable_device() = tunerd::ReplayDevice(recording->header);
  *hello.mutable_cudnn() = recording->header.cudnn();
  tunerd::Player player(*std::move(recording));
  return tunerd::ServeSteps(tunerd::kWorkerFd, hello, &player);
}
