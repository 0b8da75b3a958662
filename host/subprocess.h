// Child processes. Safe in a process with threads.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace tunerd {

// What to run. The child starts with no signal blocked or ignored.
struct ProcessSpec {
  // A program without a slash is looked up on the parent's PATH.
  std::vector<std::string> argv;

  // Changes to the parent's environment; std::nullopt removes a variable.
  std::map<std::string, std::optional<std::string>> environment;

  // {{3, socket}} gives the child the parent's `socket` as its descriptor 3.
  // Unless named here, 0 is /dev/null, 1 and 2 are the parent's, and all others
  // are closed. The parent keeps its own.
  std::map<int, int> descriptors;

  // The working folder, if not the parent's.
  std::string directory;

  // Kills the child when the parent process ends, however it ends. The end of
  // the thread that started the child does not count.
  bool die_with_parent = false;
};

// How a process ended.
struct ProcessExit {
  int code = 0;    // -1 after a signal, or if other code reaped the process.
  int signal = 0;  // 0 if it exited.

  bool ok() const { return code == 0; }

  // "exit status 1" or "signal 11 (SIGSEGV)".
  std::string Describe() const;
};

// Owns a child process: destruction kills and reaps it. Thread-safe.
class Subprocess {
 public:
  // Returns once the program runs; otherwise NotFound, PermissionDenied or the
  // like, naming the program.
  static absl::StatusOr<std::unique_ptr<Subprocess>> Start(
      const ProcessSpec& spec);

  ~Subprocess();

  pid_t pid() const;

  // Does nothing once the child has ended, so it never hits a reused pid.
  void Kill(int signal = SIGKILL);

  // std::nullopt if the child still runs after `timeout`.
  std::optional<ProcessExit> Wait(absl::Duration timeout);
  ProcessExit Wait();

 private:
  class Impl;
  explicit Subprocess(std::unique_ptr<Impl> impl);

  const std::unique_ptr<Impl> impl_;
};

// Starts a process that outlives the caller: in a session of its own, and not
// the caller's child. Fails as Subprocess::Start does.
absl::Status StartDetached(const ProcessSpec& spec);

struct ProcessOutput {
  ProcessExit exit;
  std::string out;  // Standard output, unless the spec sends it elsewhere.
  std::string err;  // Standard error, likewise.
};

// Runs a program to its end, which is no error however it comes. After
// `timeout` kills it and returns DeadlineExceeded, with its standard error.
absl::StatusOr<ProcessOutput> RunAndCapture(ProcessSpec spec,
                                            absl::Duration timeout);

}  // namespace tunerd
