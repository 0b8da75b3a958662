// What `tunerctl run` says when its job has ended.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "client/ctl/output/records.h"
#include "tunerd/job/job.pb.h"

namespace tunerd::ctl {

// The sums of a job's log. Each case counts once for each process.
struct JobSummary {
  // `duration` is how long the job ran.
  static JobSummary Of(absl::Span<const job::Record> records,
                       absl::Duration duration);

  // "120 hits, 3 sweeps, 0 misses; 1.23 s spent".
  std::string CountsLine() const;
  // The estimated gain, or that there is none. Empty if that is not known.
  std::string GainLine() const;
  // Which executions the estimate lacks.
  std::vector<std::string> UncountedLines() const;
  size_t UncountedCases() const;
  // Such as "2 misses: not swept yet", the most common causes first.
  std::vector<std::string> MissCauseLines() const;
  std::vector<std::string> ProvisionalLines() const;
  // Why a cache that was tuned for this model gave no hits. Often empty.
  std::string OtherLayoutLine() const;
  // The likely reasons if tunerd saw no convolution. Otherwise empty.
  std::string UnseenLine() const;
  // Empty unless the model may have depthwise layers that tunerd cannot see.
  std::string DepthwiseLine() const;

  // All of it, for scripts.
  Record ToRecord() const;

  size_t hits = 0, sweeps = 0, misses = 0, nearest = 0;
  size_t other_layout = 0;  // Of the sweeps and misses.
  // Cases that got a kernel, by what tunerd could not count of them.
  std::map<std::string, size_t> uncounted;
  bool may_hide_depthwise = false;
  std::map<std::string, size_t> miss_causes;
  std::map<v1::Provisional, size_t> provisional;
  absl::Duration spent;  // On getting the answers.

  size_t gpus = 0;
  absl::Duration duration;
  uint64_t executions = 0, rewritten_executions = 0;
  // The GPU time of the served kernels, and that of the heuristic's picks.
  absl::Duration served_time, heuristic_time;
};

// A line for each problem that got no kernel, with the cause.
std::vector<std::string> MissLines(absl::Span<const job::Record> records);

}  // namespace tunerd::ctl
