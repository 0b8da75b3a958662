#include "tuner/measure/ranking.h"

#include <algorithm>
#include <tuple>

#include "conv/choice.h"
#include "conv/select.h"
#include "tuner/measure/parameters.h"

namespace tunerd {
namespace {

// How many runners-up are stored, and how many times the winner's time they may
// take.
constexpr int kRunnersUp = 2;
constexpr double kRunnerUpRatio = 1.5;

double Noise(const Samples& a, const Samples& b) {
  return std::clamp(2 * RatioError(a, b), kMinNoise, kMaxNoise);
}

bool Tied(const Trial& fastest, const Trial& other) {
  const double noise = Noise(fastest.samples, other.samples);
  return other.timed() && other.Time() <= fastest.Time() * (1 + noise);
}

// `left` is sorted by time, and not empty.
Trial* Best(const std::vector<Trial*>& left) {
  Trial* best = left[0];
  for (Trial* trial : left) {
    if (Tied(*left[0], *trial) && Preferred(*trial, *best)) best = trial;
  }
  return best;
}

}  // namespace

bool Preferred(const Trial& a, const Trial& b) {
  const auto traits = [](const Trial& trial) {
    const v1::Notes& notes = trial.candidate.notes();
    return std::tuple(trial.stored_place, notes.nondeterministic(),
                      notes.runtime_compiled());
  };
  if (traits(a) != traits(b)) return traits(a) < traits(b);
  const uint64_t bytes = b.candidate.workspace_bytes();
  return a.candidate.workspace_bytes() <
         bytes - bytes / kNotableWorkspaceDivisor;
}

bool WithinNoise(const Samples& a, const Samples& b) {
  const auto [least, most] = std::minmax({a.typical(), b.typical()});
  return most <= least * (1 + Noise(a, b));
}

std::vector<Trial*> Rank(absl::Span<Trial* const> trials,
                         const v1::Problem& problem, const Trial* baseline) {
  std::vector<Trial*> left = FastestFirst(trials);
  std::vector<Trial*> ranking;
  int runners_up = 0;
  while (!left.empty()) {
    Trial* next = Best(left);
    std::erase(left, next);
    const bool wins_somewhere =
        std::ranges::none_of(ranking, [&](const Trial* kept) {
          return Covers(problem, kept->candidate, next->candidate);
        });
    if (wins_somewhere || next == baseline) {
      ranking.push_back(next);
      continue;
    }
    // Runners-up stand in if an engine is denied, so they are other engines.
    if (runners_up < kRunnersUp &&
        next->Time() <= kRunnerUpRatio * ranking[0]->Time() &&
        !next->candidate.notes().runtime_compiled() &&
        std::ranges::none_of(ranking, [next](const Trial* kept) {
          return KernelNumber(kept->candidate.choice()) ==
                 KernelNumber(next->candidate.choice());
        })) {
      ranking.push_back(next);
      ++runners_up;
    }
  }
  return ranking;
}

Trial* Winner(absl::Span<Trial* const> trials) {
  const std::vector<Trial*> all = FastestFirst(trials);
  return all.empty() ? nullptr : Best(all);
}

}  // namespace tunerd
