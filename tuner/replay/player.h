#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "tuner/replay/recording.h"
#include "tuner/runner.h"

namespace tunerd {

// Answers from a recording and invents nothing: an unrecorded problem is
// NotFound, and an unrecorded list, kernel or verification is Unimplemented.
// Timing gives each recorded sample once, and then no more.
class Player : public Runner {
 public:
  explicit Player(Recording recording);

  absl::StatusOr<worker::Result> Do(const worker::Step& step,
                                    absl::Duration timeout) override;

  // Advances by the GPU time that has been replayed.
  absl::Time Now() const override { return now_; }

 private:
  struct Kernel {
    const worker::RecordedKernel* recorded = nullptr;
    int samples_given = 0;
  };

  absl::StatusOr<worker::Memory> Open(const v1::Problem& problem);
  absl::StatusOr<worker::Offers> List(const worker::List& question) const;
  absl::StatusOr<worker::FirstRun> Run(const v1::Choice& choice);
  absl::StatusOr<worker::Timings> Time(const worker::Time& time);
  absl::StatusOr<worker::Verdict> Verify(const v1::Choice& choice);
  absl::StatusOr<worker::Verdict> Compare(const v1::Choice& choice);
  absl::StatusOr<Kernel*> Find(const v1::Choice& choice);

  const Recording recording_;
  absl::flat_hash_map<std::string, const worker::Sweep*> sweeps_;
  const worker::Sweep* open_ = &worker::Sweep::default_instance();
  absl::flat_hash_map<std::string, Kernel> kernels_;
  absl::Time now_;
};

}  // namespace tunerd
