// Compiling a plan takes up to a second of one core, and nothing can be timed
// meanwhile. A layer whose forward pass needs that mostly needs it for its
// gradients too. So those are compiled at the same time, and kept until their
// sweeps come.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "dnn/library.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// The plan of the heuristic's pick, built with a handle of its own. An error
// unless that pick is compiled at run time.
absl::StatusOr<v1::Plan> CompileHeuristicPick(const Cudnn& cudnn,
                                              const v1::Problem& problem);

// It serves one thread.
class CompileAhead {
 public:
  using Compile = std::function<absl::StatusOr<v1::Plan>(const v1::Problem&)>;

  // The oldest problems are forgotten beyond this.
  static constexpr size_t kMaxProblems = 128;

  // `compile` is called on other threads.
  explicit CompileAhead(Compile compile) : compile_(std::move(compile)) {}

  // Runs `work`. If `problem` is a forward pass, its gradients are compiled
  // meanwhile, unless they were before. Returns once all has ended.
  void During(const v1::Problem& problem, absl::FunctionRef<void()> work);

  // The serialized plan, if it was compiled ahead.
  std::optional<std::string> Find(const v1::Problem& problem,
                                  const v1::Choice& choice) const;

 private:
  struct Compiled {
    std::string problem_key;
    absl::StatusOr<v1::Plan> plan;
  };

  const Compile compile_;
  std::deque<Compiled> compiled_;
};

}  // namespace tunerd
