#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "tunerd/job/job.pb.h"

namespace tunerd::ctl {

// Tells each daemon of a job what its kernels have saved. The job's own
// processes never wait for this. For one thread at a time.
class SavingsReporter {
 public:
  // `records` is the job's whole log so far. Only what is new since the last
  // call is sent. What found no daemon is sent with the next call. After any
  // other failure it is dropped, as it may have been counted.
  absl::Status Report(absl::Span<const job::Record> records);

 private:
  struct Times {
    uint64_t served_ns = 0;
    uint64_t heuristic_ns = 0;
  };
  using TimesByLayer = std::map<std::string, Times>;

  // `route` is a record that names the daemon.
  static absl::Status Send(const job::Record& route, const TimesByLayer& total,
                           TimesByLayer& sent);

  std::map<std::string, TimesByLayer> sent_;  // By the GPU's UUID.
};

}  // namespace tunerd::ctl
