#pragma once

#include "conv/choice.h"
#include "conv/key.h"
#include "conv/select.h"
#include "tests/support/support.h"
#include "tests/tuner/fake_gpu.h"
#include "tuner/search/sweep.h"

namespace tunerd {

inline v1::Notes NotesOf(const std::string& text) {
  return Parse<v1::Notes>(text);
}

class SweepFixture : public testing::Test {
 protected:
  using Fault = FakeKernel::Fault;

  SweepFixture() {
    *key_.mutable_problem() = SampleProblem();
    key_.mutable_device()->set_sm_count(132);
    key_.mutable_cudnn()->set_version(91900);
  }

  // Adds engine number `kernels.size()` to the heuristic's list.
  FakeKernel& AddEngine(double time_us) {
    const auto index = static_cast<int64_t>(gpu_.kernels.size());
    return gpu_.kernels.emplace_back(FakeKernel{EngineChoice(index), time_us});
  }

  v1::Entry SweepEntry() {
    const absl::StatusOr<SweepResult> result = Sweep(gpu_, key_, options_);
    EXPECT_OK(result);
    EXPECT_FALSE(gpu_.is_open());
    return result.ok() ? result->entry : v1::Entry();
  }

  // As ChoiceKey gives it, less the compute type f32.
  static std::string Pick(const v1::Entry& entry,
                          const std::string& constraints = "") {
    const auto fitting = Select(entry, Parse<v1::Constraints>(constraints));
    if (fitting.empty()) return "none";
    const std::string key = ChoiceKey(fitting[0]->choice());
    return key.starts_with("f32 ") ? key.substr(4) : key;
  }

  FakeGpu gpu_;
  v1::Key key_;
  SweepOptions options_;
};

}  // namespace tunerd
