#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "tunerd/job/job.pb.h"

namespace tunerd::ctl {

// The sweeps that a job could not wait for. `tunerctl run` waits in its place
// once it has ended, so that the next run hits.
class DeferredSweeps {
 public:
  explicit DeferredSweeps(absl::Span<const job::Record> log);

  // A case counts once for each daemon.
  size_t size() const;

  // Returns the first cause that left a case unswept. Gives up after `budget`,
  // or within a second once `interrupted`.
  absl::Status Await(absl::Duration budget,
                     absl::FunctionRef<bool()> interrupted);

 private:
  using Cases = std::map<std::string, job::Record>;  // By their problems' keys.

  // Waits for some of `cases`, and removes those that are settled.
  absl::Status WaitBriefly(Cases& cases, absl::Duration wait);

  // By the daemon's socket and the folder of the job's cuDNN.
  std::map<std::pair<std::string, std::string>, Cases> open_;
  absl::Status first_miss_;
};

}  // namespace tunerd::ctl
