// The command that `tunerctl run` advises for tuning its job's cases deeply.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/ctl/command.h"
#include "tunerd/job/job.pb.h"

namespace tunerd::ctl {

// For the cases of one cuDNN.
class TuningAdvice {
 public:
  // Saves the cases that a deep sweep could improve in the user's cache folder,
  // and returns the advice for each cuDNN that has some.
  static absl::StatusOr<std::vector<TuningAdvice>> For(
      absl::Span<const job::Record> log, const Globals& globals);

  size_t cases() const { return cases_; }

  // Whether the job could not wait for some of their sweeps.
  bool deferred() const { return deferred_; }

  // Names the cuDNN and the GPU, so it works in any environment.
  std::string FullCommand() const { return CommandLine(true, true); }

  // Leaves out what `tune` would choose by itself in this environment. Finding
  // that out may start Python.
  std::string ShortCommand() const;

  // Returns true only once for a model, whatever the sizes of its inputs. A
  // file in the user's cache folder remembers that.
  bool TakeFirstTurn() const;

 private:
  TuningAdvice() = default;
  std::string CommandLine(bool names_cudnn, bool names_gpu) const;

  Globals globals_;
  job::Record sample_;  // Any of the cases.
  size_t cases_ = 0;
  bool deferred_ = false;
  std::string list_;  // The path of the problem list.
  std::string mark_;  // A file beside it, once the advice has been given.
};

}  // namespace tunerd::ctl
