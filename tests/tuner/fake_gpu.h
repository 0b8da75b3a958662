#pragma once

#include <functional>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "tuner/runner.h"

namespace tunerd {

struct FakeKernel {
  // What goes wrong when it runs.
  enum class Fault {
    kNone,
    kRefused,  // cuDNN will not build it.
    kWrongResult,
    kNotRepeatable,  // Found only by verification.
    kWrongBorder,    // Found only by a comparison of the whole output.
    kOverrun,
    kCrash,
    kCrashWhenTimed,
    kHang,
    kError,
  };

  v1::Choice choice;
  double time_us = 100;
  uint64_t workspace_bytes = 0;
  v1::Notes notes;
  double host_us = 20;
  // On a slice it takes its share of time_us, but at least this.
  double least_us = 5;
  Fault fault = Fault::kNone;
  int slow_run = 0;    // This run of it, from 1, takes 60% longer.
  int slow_every = 0;  // One run in so many takes 30% longer.
  // The list that holds it. Those of the heuristic are found by FindEx too.
  worker::List::Source list = worker::List::SOURCE_HEURISTIC;
};

// With f32 arithmetic. `knobs` maps types to values.
v1::Choice EngineChoice(int64_t index,
                        const std::map<int, int64_t>& knobs = {});
v1::Choice AlgorithmChoice(int id, v1::MathType math = v1::MATH_TYPE_DEFAULT);

// A model of a GPU with cuDNN, on a clock of its own. A test sets its fields.
// Each problem has the kernels of its API.
class FakeGpu : public Runner {
 public:
  absl::StatusOr<worker::Result> Do(const worker::Step& step,
                                    absl::Duration timeout) override;
  absl::Time Now() const override { return now_; }

  // In the heuristic's order.
  std::vector<FakeKernel> kernels;
  // The answer to SOURCE_ENGINES, and what the kernels not in `kernels` are.
  std::vector<worker::Offer> engines;
  std::function<std::optional<FakeKernel>(const v1::Choice&)> model;
  // The kernels of a recipe's inner problem, with the times of the whole
  // rewrite. Without this, cuDNN has none.
  std::function<std::vector<FakeKernel>(const v1::Recipe&)> inner_kernels;
  // Sees each step first. An error is the step's answer.
  std::function<absl::Status(const worker::Step&)> before_step;

  uint64_t free_bytes = uint64_t{79} << 30;
  uint64_t total_bytes = uint64_t{80} << 30;
  double noise = 0;  // Each sample's standard deviation, as a share.
  double slowdown_per_second = 0;
  double seesaw = 0;  // Every other run is slower by this share.
  // What a run takes longer unless the one before it was of the same engine.
  double fetch_code_us = 0;
  bool disturbed = false;

  std::vector<worker::Step> steps;  // All that it was asked.
  // How often a kernel was executed.
  int Runs(const v1::Choice& choice) const;
  bool is_open() const { return problem_.has_value(); }
  void Seed(unsigned seed) { random_.seed(seed); }

 private:
  absl::StatusOr<worker::Result> Dispatch(const worker::Step& step);
  absl::StatusOr<worker::Memory> Open(const worker::Open& open);
  absl::StatusOr<worker::Offers> List(const worker::List& list);
  absl::StatusOr<worker::FirstRun> Run(const v1::Choice& choice);
  absl::StatusOr<worker::Timings> Time(const worker::Time& time);
  absl::StatusOr<worker::Verdict> Verify(const v1::Choice& choice);
  absl::StatusOr<worker::Verdict> Compare(const worker::Compare& compare);
  absl::StatusOr<worker::FirstRun> Probe(const worker::Probe& probe);
  std::vector<FakeKernel> RewritesOf(const v1::Recipe& recipe) const;
  absl::StatusOr<FakeKernel> Find(const v1::Choice& choice) const;
  // Returns the time that it took.
  absl::StatusOr<float> Execute(const FakeKernel& kernel);

  std::optional<v1::Problem> problem_;
  worker::Memory memory_;
  std::map<std::string, int> runs_;
  int64_t last_engine_ = -1;
  absl::Time now_;
  std::mt19937 random_{1};
};

}  // namespace tunerd
