#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tuner/runner.h"
#include "tuner/sweep_options.h"

namespace tunerd {

// Carries out one sweep's steps on a Runner. It enforces the deadlines, opens
// the problem again in a fresh worker, and gives a step a second chance if its
// worker was lost.
//
// An error that ends the sweep is kept in status(); every step after it does
// nothing.
class StepRunner {
 public:
  // All three must outlive this object.
  StepRunner(Runner& runner, const v1::Problem& problem,
             const SweepOptions& options);

  const absl::Status& status() const { return status_; }
  const v1::Problem& problem() const { return problem_; }
  const SweepOptions& options() const { return options_; }

  // Since the problem was first opened.
  absl::Duration Elapsed() const { return runner_.Now() - opened_at_; }
  // Whether there is time for another kernel, and for finishing after it.
  bool CanTryMore() const;
  // False after a few crashes. The search then leaves out what it can do
  // without, and keeps what it has found.
  bool CanRiskCrashes() const;

  // The deadline kept something from being done.
  bool cut_short() const { return cut_short_; }
  void set_cut_short() { cut_short_ = true; }
  const worker::Memory& memory() const { return memory_; }
  // Why cuDNN last refused a list or a kernel.
  const std::string& refusal() const { return refusal_; }

  void Open();
  // Returns the memory's state, or nothing if the worker has gone.
  worker::Memory Close();

  // A worker can be killed or stopped from outside, by the OOM killer for one.
  // So unless the loss was a KernelFault(), the step is tried again in a fresh
  // worker, and only the second failure is returned. With `may_be_slow`, a
  // time-out is no surprise and is returned at once.
  absl::StatusOr<worker::Result> Do(const worker::Step& step,
                                    absl::Duration timeout,
                                    bool may_be_slow = false);

  // The time-out of a step whose GPU time is `expected_us`, or unknown and 0.
  absl::Duration TimeoutFor(double expected_us) const;

 private:
  absl::StatusOr<worker::Result> DoOnce(const worker::Step& step,
                                        absl::Duration timeout);

  Runner& runner_;
  const v1::Problem& problem_;
  const SweepOptions& options_;
  const absl::Duration allowed_;
  const absl::Time deadline_;
  absl::Time opened_at_ = absl::InfiniteFuture();
  absl::Duration timed_out_;  // Spent on steps that gave no answer.

  absl::Status status_;
  bool open_ = false;
  bool cut_short_ = false;
  int crashes_ = 0;
  worker::Memory memory_;
  std::string refusal_;
};

// Whether the sweep can go on after this error of a step. See Runner::Do().
bool CostsStepAlone(const absl::Status& status);

}  // namespace tunerd
