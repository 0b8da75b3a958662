#include "tuner/search/explore.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "conv/choice.h"
#include "tuner/search/launch_search.h"
#include "tuner/search/survey.h"

namespace tunerd {
namespace {

// The search tries one kernel with one launch at a time, which is a move. Each
// move has a hope: an optimistic guess of its time, as a share of a known time.

// A move is skipped if even its hoped-for time scores this badly (see Score).
constexpr double kHopeless = 2.0;
// One engine's kernels can be several times apart. So when no other move is
// left, the hope of kernels that have not run is multiplied by this.
constexpr double kLongShot = 0.4;
// Kernels that only stricter constraints would pick matter less: by a factor,
// and by a power of how far they are behind the fastest of all.
constexpr double kStricterClassPenalty = 1.2;
constexpr double kStricterClassExponent = 0.25;
// Some engines have hundreds of kernels that hardly differ, so each one that
// was tried adds this to the hope of the next.
constexpr double kSiblingPenalty = 0.01;
// What compiling a kernel is expected to take.
constexpr absl::Duration kCompileTime = absl::Milliseconds(700);

// The fastest kernel keeps only its latest samples, so that its time follows
// the GPU's drift and stays comparable with a new kernel's.
constexpr size_t kLeaderSamples = 12;

class Explorer {
 public:
  Explorer(SweepSession& session, absl::Duration until)
      : session_(session), until_(until) {}

  void Run() {
    const absl::Duration start = session_.Elapsed();
    for (const v1::DataType compute_type : ComputeTypes(session_.problem())) {
      ListKernels(compute_type);
    }
    for (Trial* trial : session_.trials()) Record(*trial);
    for (const v1::DataType compute_type : ComputeTypes(session_.problem())) {
      TryLists(compute_type);
    }
    while (HasTime() && Step(1)) {
    }
    // Long shots can be many, and must leave time for compiling.
    TryLongShots(session_.Elapsed() + (until_ - start) / 8);
    TryCompiled();
    TryLongShots(until_);
  }

 private:
  using EngineId = std::pair<v1::DataType, int64_t>;

  static EngineId IdOf(const v1::Choice& choice) {
    return {choice.compute_type(), KernelNumber(choice)};
  }

  // One bit for each property that a constraint can forbid. A kernel competes
  // only with those whose bits are a subset of its own.
  static int KindBits(const v1::Choice& choice, const v1::Notes& notes) {
    return (notes.nondeterministic() ? 1 : 0) + (notes.tf32() ? 2 : 0) +
           (choice.compute_type() == v1::DATA_TYPE_F16 ? 0 : 4);
  }

  static void KeepFaster(Trial*& best, Trial& trial) {
    if (best == nullptr || !best->usable() || trial.Time() < best->Time()) {
      best = &trial;
    }
  }

  bool HasTime(absl::Duration needed = {}) const {
    return session_.CanTryMore() && session_.CanRiskCrashes() &&
           session_.Elapsed() + needed < until_;
  }

  // One slow kernel must not eat the budget of many fast ones.
  bool Affordable(double expected_us) const {
    return HasTime(absl::Microseconds(expected_us * 8));
  }

  // How long a new kernel may run. Stopping it means replacing the worker,
  // which takes about two seconds itself.
  absl::Duration Patience() const {
    return absl::Seconds(2) + 100 * absl::Microseconds(fastest_ != nullptr
                                                           ? fastest_->Time()
                                                           : INFINITY);
  }

  void ListKernels(v1::DataType compute_type) {
    auto offers = session_.List(worker::List::SOURCE_ENGINES, compute_type);
    if (!offers) return;
    for (worker::Offer& offer : *offers) {
      auto& kernels = offer.notes().runtime_compiled() ? compiled_ : kernels_;
      kernels.emplace_back(std::move(offer),
                           session_.key().device().sm_count());
    }
  }

  void TryLists(v1::DataType compute_type) {
    for (const auto source :
         {worker::List::SOURCE_HEURISTIC, worker::List::SOURCE_HEURISTIC_B,
          worker::List::SOURCE_FALLBACK}) {
      const auto offers = session_.List(source, compute_type);
      if (!offers) continue;
      for (const worker::Offer& offer : *offers) {
        if (offer.notes().runtime_compiled()) {
          suggested_compiled_.push_back(offer);
        } else if (Worthwhile(offer)) {
          Try(offer.choice(), offer.notes(), nullptr);
        }
      }
    }
  }

  bool Worthwhile(const worker::Offer& offer) {
    const Trial* sibling = by_engine_[IdOf(offer.choice())];
    if (sibling == nullptr) return HasTime();
    // Some lists leave long sums unsplit, which takes a hundred times as long.
    const int64_t split = LaunchOf(sibling->candidate.choice()).split;
    const double slower =
        static_cast<double>(split) / static_cast<double>(std::max<int64_t>(
                                         LaunchOf(offer.choice()).split, 1));
    const double expected_us = sibling->Time() * std::max(slower, 1.0);
    return Affordable(expected_us) &&
           Score(offer, 0.5 * expected_us) < kHopeless;
  }

  // How promising a kernel is if it takes `time_us`; lower is better. It is the
  // ratio to the fastest kernel or, with a penalty, to the fastest of its kind.
  double Score(const worker::Offer& offer, double time_us) const {
    if (fastest_ == nullptr) return 0;
    const double behind = time_us / fastest_->Time();
    const int kind = KindBits(offer.choice(), offer.notes());
    double rival_us = std::numeric_limits<double>::infinity();
    for (const auto& [other, trial] : by_kind_) {
      if ((other & ~kind) == 0) rival_us = std::min(rival_us, trial->Time());
    }
    return std::min(
        behind, kStricterClassPenalty * time_us / rival_us *
                    std::pow(std::max(behind, 1.0), kStricterClassExponent));
  }

  // How to launch a kernel that has not run: as the best of its engine, with
  // the split of the best kernel that splits.
  Launch Hint(const Trial* sibling) const {
    Launch hint;
    if (sibling != nullptr) hint = LaunchOf(sibling->candidate.choice());
    if (best_split_ != nullptr) {
      hint.split = LaunchOf(best_split_->candidate.choice()).split;
    }
    return hint;
  }

  // Makes the most promising move; false if there is none. `optimism` scales
  // the hope of a kernel that has not run.
  bool Step(double optimism) {
    double best_score = kHopeless;
    LaunchSearch* chosen = nullptr;
    Launch launch;
    for (LaunchSearch& kernel : kernels_) {
      const Trial* sibling = by_engine_[IdOf(kernel.offer().choice())];
      const Trial* like = kernel.best() != nullptr ? kernel.best() : sibling;
      // An engine that has not run gets the best score, so it is tried first.
      const double time_us = like != nullptr ? like->Time() : 0;
      if (Score(kernel.offer(), LaunchSearch::kLeastHope * time_us) >=
          best_score)
        continue;
      const std::optional<LaunchSearch::Move> move =
          kernel.Next(Hint(sibling), kernel.best() == sibling);
      if (!move || !Affordable(time_us)) continue;
      double hope = move->hope;
      if (kernel.best() == nullptr) {
        const double penalty =
            kSiblingPenalty * started_[IdOf(kernel.offer().choice())];
        hope = hope * optimism + penalty;
      }
      const double score = Score(kernel.offer(), hope * time_us);
      if (score < best_score) {
        best_score = score;
        chosen = &kernel;
        launch = move->launch;
      }
    }
    if (chosen == nullptr) return false;
    if (chosen->best() == nullptr) ++started_[IdOf(chosen->offer().choice())];
    chosen->Record(Try(chosen->ChoiceFor(launch), chosen->offer().notes(),
                       chosen->best()));
    return true;
  }

  void TryLongShots(absl::Duration end) {
    while (session_.Elapsed() < end && HasTime() &&
           (Step(1) || Step(kLongShot))) {
    }
  }

  // These seldom win and are slow to try, so they get what time is left.
  void TryCompiled() {
    for (const worker::Offer& offer : suggested_compiled_) {
      if (HasTime(kCompileTime)) Try(offer.choice(), offer.notes(), nullptr);
    }
    // The list has many kernels of each engine. Engines that have not run go
    // first.
    for (const bool new_engines_only : {true, false}) {
      for (const LaunchSearch& kernel : compiled_) {
        if (!HasTime(kCompileTime)) return;
        const Trial* sibling = by_engine_[IdOf(kernel.offer().choice())];
        if (sibling == nullptr ||
            (!new_engines_only &&
             Score(kernel.offer(), 0.5 * sibling->Time()) < kHopeless)) {
          Try(kernel.ChoiceFor({}), kernel.offer().notes(), nullptr);
        }
      }
    }
  }

  // Runs a kernel once. It is timed further only if it might beat `parent`, the
  // launch that it was derived from, or the fastest kernel.
  Trial& Try(const v1::Choice& choice, const v1::Notes& notes,
             const Trial* parent) {
    Trial& trial = session_.Try(
        choice, notes,
        notes.runtime_compiled() ? absl::InfiniteDuration() : Patience());
    if (trial.usable() && !trial.timed()) {
      if (trial.Rough() &&
          (parent == nullptr || trial.AtBest() < parent->Time())) {
        session_.Time({&trial}, 1);
      }
      if (fastest_ != nullptr && fastest_ != &trial &&
          trial.AtBest() < fastest_->Time()) {
        session_.Time({fastest_, &trial}, 2);
        fastest_->samples.KeepLast(kLeaderSamples);
      }
    }
    Record(trial);
    return trial;
  }

  void Record(Trial& trial) {
    const v1::Choice& choice = trial.candidate.choice();
    for (LaunchSearch& kernel : kernels_) {
      if (!kernel.Contains(choice)) continue;
      kernel.Record(trial);
      if (trial.usable() && kernel.splits()) KeepFaster(best_split_, trial);
    }
    if (!trial.usable()) return;
    KeepFaster(fastest_, trial);
    fastest_->has_led = true;
    KeepFaster(by_engine_[IdOf(choice)], trial);
    KeepFaster(by_kind_[KindBits(choice, trial.candidate.notes())], trial);
  }

  SweepSession& session_;
  const absl::Duration until_;
  std::vector<LaunchSearch> kernels_;
  std::vector<LaunchSearch> compiled_;
  std::vector<worker::Offer> suggested_compiled_;

  std::map<EngineId, int> started_;  // How many of its kernels were tried.

  // The fastest so far: of all, of those that split, of each engine and each
  // kind.
  Trial* fastest_ = nullptr;
  Trial* best_split_ = nullptr;
  std::map<EngineId, Trial*> by_engine_;
  std::map<int, Trial*> by_kind_;
};

}  // namespace

void Explore(SweepSession& session, absl::Duration until) {
  Explorer(session, until).Run();
}

}  // namespace tunerd
