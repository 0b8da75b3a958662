#include "tuner/measure/trial.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/integers.h"
#include "conv/choice.h"
#include "conv/select.h"
#include "tuner/measure/parameters.h"

namespace tunerd {
namespace {

double Mean(absl::Span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) /
         static_cast<double>(values.size());
}

std::vector<double> Capped(std::vector<double> values) {
  const double cap = kSampling.cap_ratio * Median(values);
  for (double& value : values) value = std::min(value, cap);
  return values;
}

}  // namespace

double Samples::RelativeError() const {
  if (size() < kSampling.min_for_spread) return kSampling.assumed_error;
  return spread_ / std::sqrt(size()) / typical_;
}

void Samples::Add(absl::Span<const float> values) {
  values_.insert(values_.end(), values.begin(), values.end());
  Summarize();
}

void Samples::Add(const Samples& more) {
  values_.insert(values_.end(), more.values_.begin(), more.values_.end());
  Summarize();
}

void Samples::Scale(double factor) {
  for (double& value : values_) value *= factor;
  typical_ *= factor;
  spread_ *= factor;
}

void Samples::Shift(double offset_us) {
  for (double& value : values_) value += offset_us;
  Summarize();
}

void Samples::KeepLast(size_t count) {
  if (size() <= count) return;
  values_.erase(values_.begin(), values_.end() - static_cast<ptrdiff_t>(count));
  Summarize();
}

void Samples::Summarize() {
  if (empty()) return;
  typical_ = Typical(values_);
  std::vector<double> squares = Capped(values_);
  for (double& value : squares) value = (value - typical_) * (value - typical_);
  spread_ = std::sqrt(Mean(squares));
}

double RatioError(const Samples& a, const Samples& b) {
  return std::hypot(a.RelativeError(), b.RelativeError());
}

double Trial::Time() const {
  return Cost(candidate.choice(), GpuTime(), host_us);
}

double Trial::AtBest() const {
  if (!timed())
    return (first_us - slack_us) * (1 - kSampling.cold_share) -
           kSampling.cold_us;
  // One or two calls can be slow for reasons of the host's own.
  const double known_host_us =
      samples.size() < kSampling.min_for_spread ? 0 : host_us;
  return Cost(
      candidate.choice(),
      GpuTime() * (1 - kSampling.plausible_errors * samples.RelativeError()),
      known_host_us);
}

bool Trial::Rough() const {
  return !timed() && AtBest() < kSampling.rough_ratio * first_us;
}

v1::Candidate Trial::Result() const {
  v1::Candidate result = candidate;
  if (!ran) return result;
  v1::Timing& timing = *result.mutable_timing();
  // Timers resolve no finer, and further digits would clutter every listing.
  const auto round = [](double us) { return std::round(us * 100) / 100; };
  timing.set_time_us(round(GpuTime()));
  timing.set_spread_us(round(samples.spread()));
  timing.set_host_us(round(host_us));
  timing.set_samples(static_cast<int>(samples.size()));
  return result;
}

std::vector<Trial*> FastestFirst(absl::Span<Trial* const> trials) {
  std::vector<Trial*> usable;
  std::ranges::copy_if(trials, std::back_inserter(usable), &Trial::usable);
  std::ranges::stable_sort(usable, {}, &Trial::Time);
  return usable;
}

double FastestUs(absl::Span<Trial* const> trials) {
  const std::vector<Trial*> usable = FastestFirst(trials);
  return usable.empty() ? 0 : usable[0]->Time();
}

double RivalUs(absl::Span<Trial* const> trials, const v1::Problem& problem,
               const Trial& trial) {
  v1::Candidate unlimited = trial.candidate;
  unlimited.set_workspace_bytes(UINT64_MAX);
  for (const Trial* rival : FastestFirst(trials)) {
    // Not every caller takes rewrites.
    if (IsRewrite(rival->candidate.choice()) &&
        !IsRewrite(unlimited.choice())) {
      continue;
    }
    if (Covers(problem, rival->candidate, unlimited)) return rival->Time();
  }
  return INFINITY;
}

std::vector<Trial*> Fitting(absl::Span<Trial* const> trials,
                            const v1::Problem& problem,
                            const v1::Constraints& constraints) {
  std::vector<Trial*> fitting = FastestFirst(trials);
  std::erase_if(fitting, [&](const Trial* trial) {
    return !Fits(problem, trial->candidate, constraints);
  });
  return fitting;
}

std::vector<v1::Constraints> Classes(const v1::Problem& problem) {
  std::vector<v1::Constraints> classes(1);
  classes[0].set_allow_f32_compute(true);
  const auto split = [&classes](void (v1::Constraints::*set)(bool),
                                bool value) {
    for (const v1::Constraints& looser : std::vector(classes)) {
      std::invoke(set, classes.emplace_back(looser), value);
    }
  };
  if (problem.compute_type() == v1::DATA_TYPE_F16) {
    split(&v1::Constraints::set_allow_f32_compute, false);
  }
  split(&v1::Constraints::set_deterministic, true);
  if (problem.dtype() == v1::DATA_TYPE_F32) {
    split(&v1::Constraints::set_no_tf32, true);
  }
  return classes;
}

bool IsLasting(v1::Failure::Cause cause) {
  return cause != v1::Failure::CAUSE_TIME_OUT &&
         cause != v1::Failure::CAUSE_NO_MEMORY &&
         cause != v1::Failure::CAUSE_EXECUTION_ERROR;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

double Typical(std::vector<double> values) {
  values = Capped(std::move(values));
  std::ranges::sort(values);
  const size_t ignored =
      values.size() < 3 ? 0 : CeilDiv(values.size(), kSampling.trim_one_in);
  return Mean(
      absl::MakeSpan(values).subspan(ignored, values.size() - 2 * ignored));
}

}  // namespace tunerd
