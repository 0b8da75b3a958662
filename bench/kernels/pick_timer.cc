#include "bench/kernels/pick_timer.h"

#include <algorithm>
#include <map>

#include "base/status.h"
#include "conv/choice.h"
#include "tuner/measure/trial.h"
#include "tuner/search/survey.h"
#include "tuner/worker/gpu_runner.h"

namespace tunerd {
namespace {

// FindEx and its algorithms beside the problem's own API, so that both can be
// timed in one alternation.
class BothApis : public Catalog {
 public:
  static std::unique_ptr<Catalog> New(const Cudnn& cudnn, cudnnHandle_t handle,
                                      const v1::Problem& problem) {
    auto both = std::make_unique<BothApis>();
    both->own_ = Catalog::Create(cudnn, handle, problem);
    v1::Problem legacy = problem;
    legacy.set_api(v1::API_LEGACY);
    both->legacy_ = Catalog::Create(cudnn, handle, legacy);
    return both;
  }

  absl::StatusOr<std::vector<worker::Offer>> List(
      const worker::List& list, const Provide& provide) override {
    return (list.source() == worker::List::SOURCE_FIND ? legacy_ : own_)
        ->List(list, provide);
  }

  absl::StatusOr<Kernel> Build(const v1::Choice& choice) override {
    return (KindOf(choice) == ChoiceKind::kAlgorithm ? legacy_ : own_)
        ->Build(choice);
  }

 private:
  std::unique_ptr<Catalog> own_, legacy_;
};

}  // namespace

PickTimer::PickTimer(const Cudnn& cudnn)
    : runner_(NewGpuRunner(cudnn, BothApis::New)) {}

absl::StatusOr<worker::Result> PickTimer::Do(const worker::Step& step) {
  return runner_->Do(step, absl::InfiniteDuration());
}

std::vector<v1::Choice> PickTimer::First(const v1::Problem& problem,
                                         worker::List::Source source,
                                         size_t count) {
  worker::Step step;
  step.mutable_list()->set_source(source);
  step.mutable_list()->set_compute_type(problem.compute_type());
  const worker::Result listed = Do(step).value_or(worker::Result());
  std::vector<v1::Choice> choices;
  for (const worker::Offer& offer : listed.offers().offers()) {
    if (choices.size() == count) break;
    if (offer.notes().down_converts()) continue;
    *step.mutable_run() = offer.choice();
    const absl::StatusOr<worker::Result> run = Do(step);
    // A job checks no result, so a kernel that fails verification counts too.
    if (run.ok() && run->first_run().gpu_us() > 0)
      choices.push_back(offer.choice());
  }
  return choices;
}

absl::StatusOr<std::vector<double>> PickTimer::Time(
    const std::vector<v1::Choice>& choices, int rounds) {
  worker::Step step;
  step.mutable_time()->mutable_choices()->Assign(choices.begin(),
                                                 choices.end());
  step.mutable_time()->set_warmup(1);
  step.mutable_time()->set_rounds(rounds);
  ASSIGN_OR_RETURN(const worker::Result result, Do(step));
  std::vector<double> times;
  for (const worker::Samples& samples : result.timings().samples()) {
    times.push_back(
        Typical({samples.gpu_us().begin(), samples.gpu_us().end()}));
  }
  return times;
}

absl::StatusOr<std::vector<double>> PickTimer::TimeClosely(
    const std::vector<v1::Choice>& choices) {
  constexpr int kRounds = 24;
  constexpr double kShortUs = 200;
  ASSIGN_OR_RETURN(std::vector<double> times, Time(choices, kRounds));
  if (std::ranges::max(times) > kShortUs) return times;
  return Time(choices, 8 * kRounds);
}

absl::StatusOr<std::vector<std::optional<double>>> PickTimer::TimeInPairs(
    const std::vector<v1::Choice>& choices) {
  const v1::Choice* first = nullptr;
  std::optional<double> first_us;
  std::map<std::string, double> ratios;  // To the first.
  for (const v1::Choice& choice : choices) {
    if (KindOf(choice) == ChoiceKind::kUnknown) continue;
    if (first == nullptr) first = &choice;
    const auto [ratio, is_new] = ratios.emplace(ChoiceKey(choice), 1);
    if (!is_new || first == &choice) continue;
    ASSIGN_OR_RETURN(const auto pair, TimeClosely({*first, choice}));
    ratio->second = pair[1] / pair[0];
    first_us = first_us.value_or(pair[0]);
  }
  if (first != nullptr && !first_us) {
    ASSIGN_OR_RETURN(const auto alone, TimeClosely({*first}));
    first_us = alone[0];
  }
  std::vector<std::optional<double>> times(choices.size());
  for (size_t i = 0; i < choices.size(); ++i) {
    const auto ratio = ratios.find(ChoiceKey(choices[i]));
    if (ratio != ratios.end()) times[i] = ratio->second * first_us.value_or(0);
  }
  return times;
}

absl::StatusOr<PickTimes> PickTimer::TimePicks(
    const v1::Problem& problem, const std::vector<v1::Choice>& picks) {
  worker::Step step;
  *step.mutable_open()->mutable_problem() = problem;
  step.mutable_open()->set_fraction(0.9);
  RETURN_IF_ERROR(Do(step).status());

  const bool graph = problem.api() == v1::API_GRAPH;
  const size_t wanted = graph ? kBenchmarkLimit : 1;
  std::vector<v1::Choice> suggested =
      First(problem, worker::List::SOURCE_HEURISTIC, wanted);
  // PyTorch's list goes on with the fallbacks.
  if (suggested.size() < wanted) {
    std::ranges::copy(First(problem, worker::List::SOURCE_FALLBACK,
                            wanted - suggested.size()),
                      std::back_inserter(suggested));
  }
  const std::vector<v1::Choice> found =
      First(problem, worker::List::SOURCE_FIND, 1);
  const v1::Choice none;
  v1::Choice best_of_ten;
  if (graph && !suggested.empty()) {
    // It is chosen in separate rounds, because the lowest of ten noisy times is
    // too low.
    ASSIGN_OR_RETURN(const std::vector<double> times, Time(suggested, 4));
    best_of_ten = suggested[std::ranges::min_element(times) - times.begin()];
  }

  std::vector<v1::Choice> choices = picks;
  choices.insert(choices.end(),
                 {best_of_ten, suggested.empty() ? none : suggested[0],
                  found.empty() ? none : found[0]});
  ASSIGN_OR_RETURN(const auto times, TimeInPairs(choices));
  const auto rivals = times.end() - 3;
  return PickTimes{.picks = {times.begin(), rivals},
                   .heuristic = rivals[1],
                   .best_of_ten = rivals[0],
                   .find_ex = rivals[2]};
}

}  // namespace tunerd
