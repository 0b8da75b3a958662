#pragma once

#include <map>
#include <optional>

#include "client/cudnn/kernel_checker.h"
#include "dnn/plan.h"

namespace tunerd {

// Tries engines by building their plans.
class PlanChecker : public KernelChecker {
 public:
  // `decision`, whose stored plans take the place of compiling, and
  // `requirement`, which is tunable, must outlive it.
  PlanChecker(const Cudnn& cudnn, Target target, v1::TensorUids uids,
              const Requirement& requirement, const v1::Decision& decision);

  // The verdict's, once Choose has succeeded.
  const ExecutionPlan& plan() const { return *plan_; }

 private:
  absl::StatusOr<uint64_t> Try(const v1::Choice& choice) override;
  std::vector<v1::Candidate> Suggestions(v1::DataType compute_type,
                                         bool last_resorts) override;

  const absl::StatusOr<Graph>& GraphFor(v1::DataType compute_type);
  absl::StatusOr<ExecutionPlan> LoadOrBuild(const v1::Choice& choice);

  const Cudnn& cudnn_;
  const Target target_;
  const v1::TensorUids uids_;
  const v1::Decision& decision_;
  std::map<v1::DataType, absl::StatusOr<Graph>> graphs_;
  std::optional<ExecutionPlan> plan_;
};

}  // namespace tunerd
