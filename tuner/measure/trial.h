#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// A kernel's GPU times, in microseconds, in the order taken.
class Samples {
 public:
  bool empty() const { return values_.empty(); }
  size_t size() const { return values_.size(); }
  // These two are 0 without samples.
  double typical() const { return typical_; }
  // The standard deviation, with outliers capped as Typical() caps them.
  double spread() const { return spread_; }
  // The uncertainty of typical(), as a share of it.
  double RelativeError() const;

  void Add(absl::Span<const float> values);
  void Add(const Samples& more);
  void Scale(double factor);
  void Shift(double offset_us);
  void KeepLast(size_t count);

 private:
  void Summarize();

  std::vector<double> values_;
  double typical_ = 0;
  double spread_ = 0;
};

// The uncertainty of the ratio of two typical times, as a share of it.
double RatioError(const Samples& a, const Samples& b);

// All that one sweep has learned about one kernel. Times are microseconds.
struct Trial {
  static constexpr int kNotStored = std::numeric_limits<int>::max();

  v1::Candidate candidate;  // Without its timing, which Result() adds.
  std::optional<v1::Failure> failure;
  bool failed_before = false;     // `failure` is an earlier sweep's.
  bool attempted = false;         // It has had its first run, or is denied one.
  bool ran = false;               // False if it is denied, or cuDNN refused it.
  int stored_place = kNotStored;  // In the stored ranking.
  bool has_led = false;  // It was the fastest at some point of a deep search.

  // If positive, it has not run because slices of the problem say that it would
  // take this long. It then has a failure that says so.
  double forecast_us = 0;
  double floor_us = 0;  // See Forecast. Infinite if a slice timed out.

  double first_us = 0;  // See FirstRun.
  double slack_us = 0;
  Samples samples;
  double host_us = 0;

  bool usable() const { return ran && !failure; }
  bool stored() const { return stored_place != kNotStored; }
  bool postponed() const { return forecast_us > 0; }
  bool timed() const { return !samples.empty(); }

  // The best estimate: the typical sample, or else the first run.
  double GpuTime() const { return timed() ? samples.typical() : first_us; }
  // What it is ranked by: GpuTime() with a charge for host time. See Cost().
  double Time() const;
  // The lowest Time() that more samples could plausibly show.
  double AtBest() const;
  // Whether Time() could be far too high, so that it must not be relied on.
  bool Rough() const;

  v1::Candidate Result() const;
};

// The usable trials, fastest first.
std::vector<Trial*> FastestFirst(absl::Span<Trial* const> trials);

// The least Time() of a usable trial. 0 if there is none.
double FastestUs(absl::Span<Trial* const> trials);

// The least Time() of a usable trial that any caller of `trial` could use
// instead, workspace aside. Infinite if there is none.
double RivalUs(absl::Span<Trial* const> trials, const v1::Problem& problem,
               const Trial& trial);

// The usable trials that meet `constraints`, fastest first.
std::vector<Trial*> Fitting(absl::Span<Trial* const> trials,
                            const v1::Problem& problem,
                            const v1::Constraints& constraints);

// Every combination of constraints, workspace aside, that can change the answer
// for `problem`. The loosest is first and the strictest last.
std::vector<v1::Constraints> Classes(const v1::Problem& problem);

// Whether a failure would recur, so that later sweeps skip the kernel.
bool IsLasting(v1::Failure::Cause cause);

// `values` is not empty.
double Median(std::vector<double> values);

// What a job pays for a run: the mean of `values`, which is not empty. A median
// would hide that some kernels are a third slower in one run of five. To keep
// outliers out, values are capped at 1.5 times the median, and the sixteenth at
// each end, rounded up, is left out.
double Typical(std::vector<double> values);

}  // namespace tunerd
