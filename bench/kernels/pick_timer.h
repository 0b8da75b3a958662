#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "dnn/library.h"
#include "tuner/runner.h"

namespace tunerd {

// GPU times of one problem, in microseconds. Absent where there is no such
// kernel.
struct PickTimes {
  std::vector<std::optional<double>> picks;
  std::optional<double> heuristic;
  // The fastest of the graph heuristic's first ten, as cudnn.benchmark picks.
  std::optional<double> best_of_ten;
  std::optional<double> find_ex;
};

// Times tunerd's picks beside what a job would have had, again and in
// alternation. It shares the worker's stopwatch, and nothing of the search.
class PickTimer {
 public:
  explicit PickTimer(const Cudnn& cudnn);

  // A pick with no kernel set gets no time.
  absl::StatusOr<PickTimes> TimePicks(const v1::Problem& problem,
                                      const std::vector<v1::Choice>& picks);

 private:
  absl::StatusOr<worker::Result> Do(const worker::Step& step);
  // The first `count` of a list that run.
  std::vector<v1::Choice> First(const v1::Problem& problem,
                                worker::List::Source source, size_t count);
  // Typical times.
  absl::StatusOr<std::vector<double>> Time(
      const std::vector<v1::Choice>& choices, int rounds);
  // The same with enough rounds: a short kernel's samples scatter by 3%.
  absl::StatusOr<std::vector<double>> TimeClosely(
      const std::vector<v1::Choice>& choices);
  // Times each in a pair with the first. Among more than two, a kernel
  // that follows one with the same code finds it cached, and gains some
  // microseconds.
  absl::StatusOr<std::vector<std::optional<double>>> TimeInPairs(
      const std::vector<v1::Choice>& choices);

  const std::unique_ptr<Runner> runner_;
};

}  // namespace tunerd
