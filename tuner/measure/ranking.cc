#include "tuner/measure/ranking.h"

#include <algorithm>
#include <tuple>

#include "conv/select.h"
#include "tuner/measure/parameters.h"

namespace tunerd {
namespace {

// A kernel may be slower on the GPU by this share and still win, if it needs
// far less host time. No winner is further behind the fastest kernel than this.
constexpr double kHostMargin = 0.02;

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

// Whether a job would wait for the host with `trial`, but not with `other`,
// which is about as fast on the GPU.
bool HostBound(const Trial& trial, const Trial& other) {
  constexpr double kFarMoreUs = 100;
  return other.timed() && other.Time() <= trial.Time() * (1 + kHostMargin) &&
         trial.host_us > 2 * other.host_us + kFarMoreUs &&
         trial.host_us > other.Time();
}

// `left` is sorted by time, and not empty.
Trial* Best(const std::vector<Trial*>& left) {
  const auto host_bound = [&left](const Trial* trial) {
    return std::ranges::any_of(left, [trial](const Trial* other) {
      return HostBound(*trial, *other);
    });
  };
  // This finds one, since the kernel with the least host time is never
  // host-bound.
  const auto fastest = std::ranges::find_if_not(left, host_bound);
  Trial* best = *fastest;
  for (auto it = fastest + 1; it != left.end(); ++it) {
    if ((*it)->Time() > left[0]->Time() * (1 + kHostMargin)) break;
    if (Tied(**fastest, **it) && Preferred(**it, *best) && !host_bound(*it)) {
      best = *it;
    }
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
  // A few bytes less are not worth any time.
  const uint64_t bytes = b.candidate.workspace_bytes();
  return a.candidate.workspace_bytes() < bytes - bytes / 8;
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
