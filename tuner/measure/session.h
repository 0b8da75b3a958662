#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "tuner/measure/trial.h"
#include "tuner/runner.h"
#include "tuner/sweep_options.h"

namespace tunerd {

// One sweep's use of a Runner. It keeps the trials, enforces the deadlines,
// turns a kernel's misbehaviour into that trial's failure, and opens the
// problem again after a crash, so that the search can ignore all that.
//
// An error that ends the sweep is kept in status(); every call after it does
// nothing.
class SweepSession {
 public:
  // All three must outlive the session.
  SweepSession(Runner& runner, const v1::Key& key, const SweepOptions& options);

  const absl::Status& status() const { return status_; }
  const v1::Key& key() const { return key_; }
  const v1::Problem& problem() const { return key_.problem(); }

  // In the order of their first mention. The pointers stay valid.
  const std::vector<Trial*>& trials() const { return trials_; }

  // Since the problem was first opened.
  absl::Duration Elapsed() const { return runner_.Now() - opened_at_; }
  // Whether there is time for another kernel, and for finishing after it.
  bool CanTryMore() const;

  // The deadline kept something from being done.
  bool cut_short() const { return cut_short_; }
  // Another process took GPU time.
  bool disturbed() const { return disturbed_; }
  int crashes() const { return crashes_; }
  const worker::Memory& memory() const { return memory_; }
  // Why cuDNN last refused a list or a kernel.
  const std::string& refusal() const { return refusal_; }

  void Open();
  // Returns the memory's state, or nothing if the worker has gone.
  worker::Memory Close();

  // One of cuDNN's lists, without the kernels that are denied or that narrow
  // their inputs. Nothing if the step failed.
  std::optional<std::vector<worker::Offer>> List(worker::List::Source source,
                                                 v1::DataType compute_type,
                                                 bool fma = false);

  // Runs the kernel once and checks its output, unless it is known already or
  // denied. A kernel that takes longer than `patience` is stopped. Later sweeps
  // try it again, unless it also outlasted the options' candidate_timeout.
  Trial& Try(const v1::Choice& choice,
             absl::Duration patience = absl::InfiniteDuration());

  // Adds `rounds` samples to each usable trial, in alternation, if there is
  // time.
  void Time(absl::Span<Trial* const> batch, int rounds);

  // Like Time(), but returns the samples and does not add them: `rounds` for
  // each trial, or none at all. The trials must be usable. Running out of time
  // here does not set cut_short().
  std::vector<Samples> Sample(absl::Span<Trial* const> batch, int rounds);

  // Verifies the kernel, if there is time. The trial gets a check or a failure.
  void Verify(Trial& trial);

  std::optional<v1::Plan> Serialize(const Trial& trial);

 private:
  // `expected` is the step's GPU time, as far as it is known.
  absl::StatusOr<worker::Result> Do(
      const worker::Step& step, absl::Duration expected = {},
      absl::Duration patience = absl::InfiniteDuration());
  Trial& Add(const v1::Choice& choice);
  void Blame(Trial& trial, const absl::Status& error);
  void Reject(Trial& trial, const v1::Failure& failure);
  absl::StatusOr<std::vector<Samples>> SampleTogether(
      absl::Span<Trial* const> batch, int rounds);
  absl::Status TimeTogether(absl::Span<Trial* const> batch, int rounds);

  Runner& runner_;
  const v1::Key& key_;
  const SweepOptions& options_;
  const absl::Duration allowed_;
  const absl::Time deadline_;
  absl::Time opened_at_ = absl::InfiniteFuture();

  absl::Status status_;
  bool open_ = false;
  bool cut_short_ = false;
  bool disturbed_ = false;
  int crashes_ = 0;
  worker::Memory memory_;
  std::string refusal_;

  std::deque<Trial> storage_;
  std::vector<Trial*> trials_;
  absl::flat_hash_map<std::string, Trial*> by_choice_;
};

}  // namespace tunerd
