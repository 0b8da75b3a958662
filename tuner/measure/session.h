#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "tuner/measure/step_runner.h"
#include "tuner/measure/trial.h"

namespace tunerd {

// The kernels that a stage of the search works on. Every stage serves plain
// kernels and rewrites alike.
struct Scope {
  bool rewrites = false;
  // With `rewrites`: only those of this recipe.
  std::optional<v1::Recipe> recipe;
};

// Keeps one sweep's trials, and turns a kernel's misbehaviour into that trial's
// failure, so that the search can ignore it.
class SweepSession : public StepRunner {
 public:
  // All three must outlive the session. The scope starts as the plain kernels.
  SweepSession(Runner& runner, const v1::Key& key, const SweepOptions& options);

  const v1::Key& key() const { return key_; }

  // Sets what trials() and List() are about.
  void SetScope(Scope scope);
  // In the order of their first mention. The pointers stay valid.
  const std::vector<Trial*>& trials() const { return in_scope_; }
  // The same whatever the scope.
  const std::vector<Trial*>& all_trials() const { return trials_; }

  // Another process took GPU time.
  bool disturbed() const { return disturbed_; }

  // One of cuDNN's lists, without the kernels that are denied or that narrow
  // their inputs. Nothing if the step failed.
  std::optional<std::vector<worker::Offer>> List(worker::List::Source source,
                                                 v1::DataType compute_type,
                                                 bool fma = false);

  // The kernel's trial, which has not run if the kernel is new. A new kernel
  // that slices show to be far slower than the fastest is postponed.
  // `notes` are what is known of it beforehand.
  Trial& Consider(const v1::Choice& choice, const v1::Notes& notes);

  // Considers the kernel, then runs it once and checks its output, unless it
  // has run, failed, or is denied or postponed. A kernel that takes longer than
  // `patience` is stopped, and later sweeps try it again.
  Trial& Try(const v1::Choice& choice, const v1::Notes& notes,
             absl::Duration patience = absl::InfiniteDuration());

  // Runs a postponed kernel after all.
  void Resume(Trial& trial);
  // The same, unless slices show that it would take longer than `most_us`.
  void ResumeWithin(Trial& trial, double most_us);

  // Adds `rounds` samples to each usable trial, in alternation, if there is
  // time.
  void Time(absl::Span<Trial* const> batch, int rounds);

  // Like Time(), but returns the samples and does not add them: `rounds` for
  // each trial, or none at all. The trials must be usable. Running out of time
  // here does not set cut_short().
  std::vector<Samples> Sample(absl::Span<Trial* const> batch, int rounds);

  // Verifies the kernel, if there is time. The trial gets a check or a failure.
  // With `trusted`, a verified kernel, their whole outputs must agree too.
  void Verify(Trial& trial, const Trial* trusted = nullptr);

  std::optional<v1::Plan> Serialize(const Trial& trial);

 private:
  Trial& Add(const v1::Choice& choice);
  bool InScope(const Trial& trial) const;
  void PostponeIfSlow(Trial& trial);
  // As MakeForecast(). If that fails, the trial gets the failure.
  std::optional<double> ForecastUs(Trial& trial, double fast_us,
                                   double hopeless_us);
  void RunFirst(Trial& trial, double expected_us, absl::Duration patience);
  // The check of a step that verifies, or nothing if the trial did not pass.
  std::optional<v1::Check> Judge(Trial& trial, const worker::Step& step,
                                 double expected_us);
  void Blame(Trial& trial, const absl::Status& error);
  void Reject(Trial& trial, const v1::Failure& failure);
  absl::StatusOr<std::vector<Samples>> SampleTogether(
      absl::Span<Trial* const> batch, int rounds);
  absl::Status TimeTogether(absl::Span<Trial* const> batch, int rounds);

  const v1::Key& key_;
  bool disturbed_ = false;
  Scope scope_;

  std::deque<Trial> storage_;
  std::vector<Trial*> trials_;
  std::vector<Trial*> in_scope_;
  absl::flat_hash_map<std::string, Trial*> by_choice_;
};

}  // namespace tunerd
