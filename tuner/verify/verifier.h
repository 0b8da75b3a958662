#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "tuner/verify/inspector.h"
#include "tunerd/worker/worker.pb.h"

namespace tunerd {

// Where a problem's tensors are. Each has kGuardBytes to spare on both sides.
struct TensorAddresses {
  void* x = nullptr;
  void* w = nullptr;
  void* y = nullptr;
};

// It too has kGuardBytes to spare on both sides.
struct Workspace {
  void* data = nullptr;
  size_t bytes = 0;
};

Format FormatOf(v1::DataType dtype);
Geometry GeometryOf(const v1::Problem& problem, const TensorAddresses& tensors);

// Decides whether a kernel has computed one problem correctly. Around each run:
// Prepare, the kernel, Judge.
class Verifier {
 public:
  struct Finding {
    worker::Verdict verdict;  // A failure has no choice set.
    uint64_t digest = 0;      // Of every bit of the output.
  };

  // Fills the inputs with random values, and works out a sample of the outputs:
  // the corners, the last elements, some on borders and some anywhere.
  // `inspector` must outlive the verifier.
  static absl::StatusOr<Verifier> Create(Inspector& inspector,
                                         const v1::Problem& problem,
                                         const TensorAddresses& tensors);

  // Poisons the output, the workspace and their guards.
  void Prepare(const Workspace& workspace) const;

  absl::StatusOr<Finding> Judge(const Workspace& workspace,
                                v1::DataType compute_type,
                                const v1::Notes& notes) const;

  // The samples can miss a mistake that touches only a few elements. So for a
  // rewrite: run a trusted kernel, KeepOutput, run the rewrite, JudgeAgainst.
  // `copy` has room for OutputBytes().
  void KeepOutput(void* copy) const;
  // `own` and `trusted` are the verdicts of Judge on the two runs. Each output
  // may differ by the sum of their tolerances.
  absl::StatusOr<worker::Verdict> JudgeAgainst(
      const void* copy, worker::Verdict own,
      const worker::Verdict& trusted) const;
  Workspace OutputBytes() const;

  // Writes the same inputs, and a poisoned output, at other addresses, for runs
  // that are only timed.
  void Rehearse(const TensorAddresses& tensors) const;

 private:
  Verifier(Inspector& inspector, const v1::Problem& problem,
           const TensorAddresses& tensors);

  void FillInputs(const TensorAddresses& tensors) const;
  double TypicalOutput() const;
  void CompareSamples(const Observation& seen, worker::Verdict& verdict) const;

  Inspector* inspector_;
  v1::Problem problem_;
  Geometry geometry_;
  std::vector<int64_t> offsets_;
  std::vector<Sum> expected_;
};

// The verdict on a kernel that claims determinism, from two runs of it, of
// which the first passed.
worker::Verdict JudgeRepeat(const Verifier::Finding& first,
                            const Verifier::Finding& second);

}  // namespace tunerd
