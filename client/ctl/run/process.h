// Runs a job so that whoever started tunerctl sees no difference.
#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "host/subprocess.h"

namespace tunerd::ctl {

// Unlike a Subprocess, the job inherits everything: descriptors, the terminal,
// the process group, and which signals are blocked or ignored.
class JobProcess {
 public:
  // From here on, signals are held for the job. Create it before any thread.
  JobProcess();

  // Runs `argv`, and forwards each signal that the job did not also receive
  // directly. The job is killed if this process is. A program that cannot be
  // run says so and exits with 127 or 126, as in a shell.
  absl::StatusOr<ProcessExit> Run(std::vector<std::string> argv);

  // Whether a signal for the job came during Run.
  bool signalled() const { return signalled_; }

  // For work that may be dropped after the job has succeeded: from here on, a
  // signal that was meant for the job ends this process at once. The status is
  // 0, except that it dies of INT and QUIT.
  void SucceedOnSignal() const;

 private:
  [[noreturn]] void Exec(std::vector<std::string> argv, pid_t parent) const;

  sigset_t held_;
  sigset_t inherited_mask_;
  sighandler_t inherited_sigchld_;
  bool signalled_ = false;
};

// Ends this process by `signal`, without a core file of its own.
[[noreturn]] void DieOf(int signal);

}  // namespace tunerd::ctl
