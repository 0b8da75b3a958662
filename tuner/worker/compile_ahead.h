// Compiling a plan takes up to a second of one core, and the GPU waits. A layer
// whose forward pass needs that mostly needs it for its gradients too. So those
// are compiled on other threads, and are ready when their sweeps come.
#pragma once

#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "dnn/library.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

struct CompiledPlan {
  std::optional<v1::Plan> plan;
  // cuDNN's objects. Freeing them can stall the GPU, which must not happen
  // while another thread times a kernel.
  std::shared_ptr<void> leftovers;
};

// The plan of the heuristic's pick if that is compiled at run time, built with
// a handle of its own.
CompiledPlan CompileHeuristicPick(const Cudnn& cudnn,
                                  const v1::Problem& problem);

// It serves one thread, which is the one that frees the leftovers.
class CompileAhead {
 public:
  using Compile = std::function<CompiledPlan(const v1::Problem&)>;

  // The oldest problems are forgotten beyond this.
  static constexpr size_t kMaxProblems = 128;

  // `compile` is called on other threads.
  explicit CompileAhead(Compile compile) : compile_(std::move(compile)) {}

  // If `problem` is a forward pass, starts to compile its gradients, unless
  // that was done before.
  void StartGradients(const v1::Problem& problem);

  // The serialized plan, if it was compiled ahead. Waits while it is under way.
  std::optional<std::string> Find(const v1::Problem& problem,
                                  const v1::Choice& choice);

 private:
  struct Task {
    std::string problem_key;
    std::future<CompiledPlan> running;  // Invalid once `plan` is set from it.
    std::optional<v1::Plan> plan;
  };

  void CollectFinished();

  const Compile compile_;
  std::deque<Task> tasks_;
};

}  // namespace tunerd
