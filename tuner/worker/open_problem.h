#pragma once

#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>

#include "absl/status/statusor.h"
#include "tuner/verify/verifier.h"
#include "tuner/worker/arena.h"
#include "tuner/worker/catalog.h"
#include "tuner/worker/stopwatch.h"

namespace tunerd {

// One open problem on the GPU, and the steps that concern it.
class OpenProblem {
 public:
  // `inspector` and `stopwatch` must use the catalog's stream, and outlive the
  // result.
  static absl::StatusOr<std::unique_ptr<OpenProblem>> Create(
      const worker::Open& open, std::unique_ptr<Catalog> catalog,
      Inspector& inspector, Stopwatch& stopwatch);

  const worker::Memory& memory() const { return arena_.memory(); }

  absl::StatusOr<worker::Offers> List(const worker::List& list);
  absl::StatusOr<worker::FirstRun> Run(const v1::Choice& choice);
  // `slice` is the catalog of a problem that fits this one's tensors.
  absl::StatusOr<worker::FirstRun> Probe(Catalog& slice,
                                         const v1::Choice& choice);
  absl::StatusOr<worker::Timings> Time(const worker::Time& time);
  absl::StatusOr<worker::Verdict> Verify(const v1::Choice& choice);
  absl::StatusOr<worker::Verdict> Compare(const worker::Compare& compare);
  absl::StatusOr<v1::Plan> Serialize(const v1::Choice& choice);

 private:
  struct Built {
    Kernel kernel;
    v1::DataType compute_type;
    // The rest is set once it has run.
    std::optional<Verifier::Finding> finding;
    Stopwatch::Lap latest{};
    size_t samples = 0;
  };

  OpenProblem(Arena arena, Verifier verifier, std::unique_ptr<Catalog> catalog,
              Inspector& inspector, Stopwatch& stopwatch);

  absl::StatusOr<Built*> Build(const v1::Choice& choice);
  // The same, and it has run.
  absl::StatusOr<Built*> BuildAndRun(const v1::Choice& choice);
  // Runs it on poisoned memory.
  absl::StatusOr<Verifier::Finding> RunChecked(Built& built);
  // Times a single run, as in a training step. Timing a series would hide the
  // cost of fetching the kernel's code, which can be half of a short kernel's
  // time.
  absl::Status StartLap(const Built& built, size_t placement,
                        absl::Duration patience);

  Arena arena_;
  const Verifier verifier_;
  const std::unique_ptr<Catalog> catalog_;
  Inspector& inspector_;
  Stopwatch& stopwatch_;
  std::map<std::string, Built> built_;
  std::minstd_rand random_;  // NOLINT: sweeps are meant to repeat.
};

}  // namespace tunerd
