// The step from a ProcessSpec to a running program, for subprocess.cc.
#pragma once

#include <sys/types.h>

#include "absl/status/statusor.h"
#include "host/subprocess.h"

namespace tunerd {

enum class Parentage {
  kChild,
  // A short-lived child starts the program, which init then adopts.
  kOrphan,
};

// Returns the pid of a child that the caller must reap. The calling thread must
// have every signal blocked, and with `die_with_parent` must outlive the child.
absl::StatusOr<pid_t> Spawn(const ProcessSpec& spec, Parentage parentage);

}  // namespace tunerd
