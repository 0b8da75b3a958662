#include "tuner/search/survey.h"

#include <algorithm>
#include <functional>

#include "conv/choice.h"
#include "conv/knobs.h"
#include "conv/select.h"
#include "tuner/measure/parameters.h"
#include "tuner/measure/ranking.h"

namespace tunerd {
namespace {

using Offers = std::vector<worker::Offer>;

Offers ListOrNothing(SweepSession& session, worker::List::Source source,
                     v1::DataType compute_type, bool fma = false) {
  return session.List(source, compute_type, fma).value_or(Offers());
}

bool Built(const Trial& trial) { return trial.ran || trial.failure; }

// A suggestion without knobs is a naive kernel that accepts any problem.
bool IsNaive(const worker::Offer& offer) {
  return EngineOf(offer.choice()).knobs().empty();
}

void NoteBaseline(Trial& trial, Baselines& baselines) {
  if (baselines.heuristic == nullptr && Built(trial))
    baselines.heuristic = &trial;
}

void SurveyAlgorithms(SweepSession& session, v1::DataType compute_type,
                      bool fma, Baselines& baselines) {
  for (const worker::Offer& offer : ListOrNothing(
           session, worker::List::SOURCE_HEURISTIC, compute_type, fma)) {
    Trial& trial = session.Try(offer.choice(), offer.notes());
    NoteBaseline(trial, baselines);
    if (trial.usable()) break;
  }
  const Offers accepted =
      ListOrNothing(session, worker::List::SOURCE_FALLBACK, compute_type, fma);
  // FindEx runs every algorithm, however slow.
  const bool findable = std::ranges::none_of(accepted, [&](const auto& offer) {
    const Trial& trial = session.Consider(offer.choice(), offer.notes());
    return trial.failure &&
           trial.failure->cause() == v1::Failure::CAUSE_TIME_OUT;
  });
  if (findable) {
    for (const worker::Offer& offer :
         ListOrNothing(session, worker::List::SOURCE_FIND, compute_type, fma)) {
      baselines.benchmarked.push_back(
          &session.Try(offer.choice(), offer.notes()));
    }
  }
  // FindEx omits algorithms that did not fit, and reports nothing if one
  // crashes.
  for (const worker::Offer& offer : accepted) {
    session.Try(offer.choice(), offer.notes());
  }
}

// Runs the first `wanted` usable kernels of the heuristic's list that meet
// `constraints`, as a job with those constraints would.
void SurveyClass(SweepSession& session, const Offers& offers,
                 const v1::Constraints& constraints, int wanted,
                 std::vector<Trial*>* tried) {
  bool leads = true;
  for (const worker::Offer& offer : offers) {
    v1::Candidate candidate;
    *candidate.mutable_choice() = offer.choice();
    *candidate.mutable_notes() = offer.notes();
    if (!Fits(session.problem(), candidate, constraints)) continue;
    // Compiling takes longer than all the rest of a quick sweep.
    if (offer.notes().runtime_compiled() && !leads) continue;
    Trial& trial = session.Try(offer.choice(), offer.notes());
    if (!Built(trial)) continue;
    if (tried != nullptr) tried->push_back(&trial);
    const bool outclassed =
        trial.postponed() && RivalUs(session.all_trials(), session.problem(),
                                     trial) < trial.forecast_us;
    if (!trial.usable() && !outclassed) continue;
    leads = false;
    if (--wanted == 0) return;
  }
}

bool SuitsEveryClass(const Trial& trial) {
  const v1::Notes& notes = trial.candidate.notes();
  return !notes.nondeterministic() && !notes.tf32();
}

// Whether some kernel fits every query that allows a small workspace. Kernels
// that need no workspace at all are often a hundred times slower.
bool HasLastResort(const SweepSession& session, v1::DataType compute_type) {
  return std::ranges::any_of(session.trials(), [&](const Trial* trial) {
    const v1::Candidate& candidate = trial->candidate;
    return trial->usable() &&
           candidate.workspace_bytes() <= kSmallWorkspaceBytes &&
           candidate.choice().compute_type() == compute_type &&
           SuitsEveryClass(*trial);
  });
}

// Whether to ask the second heuristic, which takes 10 ms or more. That pays if
// the first list is short, or lacks the newest engines, which launch clusters.
bool LooksPoor(const Offers& offers) {
  return std::ssize(offers) < kBenchmarkLimit ||
         std::ranges::none_of(offers, [](const worker::Offer& offer) {
           return std::ranges::any_of(EngineOf(offer.choice()).knobs(),
                                      [](const v1::Knob& knob) {
                                        return knob.type() == kKnobClusterM;
                                      });
         });
}

// Tries the first setting of each engine that has not run.
void SurveyOtherEngines(SweepSession& session, const Offers& offers) {
  for (const worker::Offer& offer : offers) {
    const v1::Choice& choice = offer.choice();
    const bool known =
        std::ranges::any_of(session.trials(), [&](const Trial* trial) {
          const v1::Choice& other = trial->candidate.choice();
          return Built(*trial) &&
                 other.compute_type() == choice.compute_type() &&
                 KernelNumber(other) == KernelNumber(choice);
        });
    const bool needless =
        IsNaive(offer) && HasLastResort(session, choice.compute_type());
    if (!known && !needless && !offer.notes().runtime_compiled())
      session.Try(choice, offer.notes());
  }
}

void SurveyAll(SweepSession& session, const Offers& offers) {
  for (const worker::Offer& offer : offers) {
    if (!offer.notes().runtime_compiled())
      session.Try(offer.choice(), offer.notes());
  }
}

void SurveyEngines(SweepSession& session, v1::DataType compute_type,
                   Baselines& baselines) {
  Offers offers =
      ListOrNothing(session, worker::List::SOURCE_HEURISTIC, compute_type);
  const bool poor = LooksPoor(offers);
  // A job, too, goes on to the fallback list after the heuristic's.
  const auto add_fallbacks = [&] {
    std::ranges::copy(
        ListOrNothing(session, worker::List::SOURCE_FALLBACK, compute_type),
        std::back_inserter(offers));
  };
  const bool short_list = std::ssize(offers) < kBenchmarkLimit;
  if (short_list) add_fallbacks();

  const std::vector<v1::Constraints> classes = Classes(session.problem());
  SurveyClass(session, offers, classes.front(), kBenchmarkLimit,
              &baselines.benchmarked);
  for (Trial* trial : baselines.benchmarked) NoteBaseline(*trial, baselines);
  for (const v1::Constraints& constraints : classes) {
    SurveyClass(session, offers, constraints, 1, nullptr);
  }
  SurveyOtherEngines(session, offers);
  // It knows of nothing that beats a kernel compiled for this very problem.
  const Trial* leader = Winner(session.trials());
  if (session.options().tries_all_of_mode_b) {
    SurveyAll(session, ListOrNothing(session, worker::List::SOURCE_HEURISTIC_B,
                                     compute_type));
  } else if (poor && (leader == nullptr ||
                      !leader->candidate.notes().runtime_compiled())) {
    SurveyOtherEngines(
        session,
        ListOrNothing(session, worker::List::SOURCE_HEURISTIC_B, compute_type));
  }
  if (!short_list && !HasLastResort(session, compute_type)) {
    add_fallbacks();
    SurveyOtherEngines(session, offers);
  }
}

// Whether the entry would be of more use with `trial`, which cannot win.
bool IsNeeded(const SweepSession& session, const Trial& trial,
              const Baselines& baselines) {
  const bool may_lead_class =
      trial.forecast_us < RivalUs(session.trials(), session.problem(), trial);
  const bool may_be_last_resort =
      session.options().wants_small_workspaces && SuitsEveryClass(trial) &&
      !HasLastResort(session, trial.candidate.choice().compute_type());
  return may_lead_class || may_be_last_resort || trial.stored() ||
         &trial == baselines.heuristic ||
         ParametersOf(session.options().effort).explores;
}

// The kernels of the scope's recipe that are worth a run, in the heuristic's
// order.
Offers InnerOffers(SweepSession& session, v1::DataType compute_type) {
  Offers offers =
      ListOrNothing(session, worker::List::SOURCE_HEURISTIC, compute_type);
  std::erase_if(offers, IsNaive);
  return offers;
}

}  // namespace

std::vector<v1::DataType> ComputeTypes(const v1::Problem& problem) {
  if (problem.compute_type() == v1::DATA_TYPE_F16) {
    return {v1::DATA_TYPE_F16, v1::DATA_TYPE_F32};
  }
  return {problem.compute_type()};
}

Baselines RunSurvey(SweepSession& session) {
  Baselines baselines;
  for (const v1::DataType compute_type : ComputeTypes(session.problem())) {
    if (session.problem().api() == v1::API_GRAPH) {
      SurveyEngines(session, compute_type, baselines);
      continue;
    }
    SurveyAlgorithms(session, compute_type, false, baselines);
    if (session.problem().dtype() == v1::DATA_TYPE_F32) {
      SurveyAlgorithms(session, compute_type, true, baselines);
    }
  }
  ResumePostponed(session, baselines);
  return baselines;
}

void ResumePostponed(SweepSession& session, const Baselines& baselines) {
  std::vector<Trial*> postponed = session.trials();
  std::erase_if(postponed, std::not_fn(&Trial::postponed));
  std::ranges::stable_sort(postponed, {}, &Trial::forecast_us);
  double spent_us = 0;
  for (Trial* trial : postponed) {
    const double fastest_us = FastestUs(session.trials());
    if (fastest_us == 0) {
      session.Resume(*trial);
      continue;
    }
    const double allowed_us = IsNeeded(session, *trial, baselines)
                                  ? kForecast.needed_kernels_us +
                                        kForecast.runs_of_fastest * fastest_us -
                                        spent_us
                                  : 0;
    session.ResumeWithin(
        *trial, std::max(allowed_us, kForecast.could_win_ratio * fastest_us));
    if (trial->Time() > fastest_us) spent_us += trial->Time();
  }
}

void SurveyRecipe(SweepSession& session) {
  // The heuristic's first few are often settings of one engine.
  constexpr int kFirstOffers = 3;
  for (const v1::DataType compute_type : ComputeTypes(session.problem())) {
    SurveyClass(session, InnerOffers(session, compute_type),
                Classes(session.problem()).front(), kFirstOffers, nullptr);
  }
}

void WidenRecipeSurvey(SweepSession& session, absl::Span<Trial* const> plain) {
  const v1::Problem& problem = session.problem();
  const double fastest_us = FastestUs(session.trials());
  for (const v1::DataType compute_type : ComputeTypes(problem)) {
    Offers offers = InnerOffers(session, compute_type);
    for (const v1::Constraints& constraints : Classes(problem)) {
      if (fastest_us < FastestUs(Fitting(plain, problem, constraints))) {
        SurveyClass(session, offers, constraints, 1, nullptr);
      }
    }
    std::erase_if(offers, [](const worker::Offer& offer) {
      return !offer.notes().tensor_core();
    });
    SurveyOtherEngines(session, offers);
  }
}

}  // namespace tunerd
