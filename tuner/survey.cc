#include "tuner/survey.h"

#include <algorithm>

#include "conv/knobs.h"
#include "conv/select.h"

namespace tunerd {
namespace {

using Offers = std::vector<worker::Offer>;

Offers ListOrNothing(Lab& lab, worker::List::Source source,
                     v1::DataType compute_type, bool fma = false) {
  return lab.List(source, compute_type, fma).value_or(Offers());
}

bool Built(const Trial& trial) { return trial.ran || trial.failure; }

void NoteBaseline(Trial& trial, Survey& survey) {
  if (survey.baseline == nullptr && Built(trial)) survey.baseline = &trial;
}

void SurveyAlgorithms(Lab& lab, v1::DataType compute_type, bool fma,
                      Survey& survey) {
  for (const worker::Offer& offer :
       ListOrNothing(lab, worker::List::SOURCE_HEURISTIC, compute_type, fma)) {
    Trial& trial = lab.Try(offer.choice());
    NoteBaseline(trial, survey);
    if (trial.usable()) break;
  }
  std::optional<Offers> found =
      lab.List(worker::List::SOURCE_FIND, compute_type, fma);
  // FindEx keeps silent about what did not fit, and if one algorithm kills it,
  // about all. So the rest is tried singly, which for most is a quick refusal.
  for (const worker::Offer& offer : found.value_or(Offers())) {
    survey.rivals.push_back(&lab.Try(offer.choice()));
  }
  for (const worker::Offer& offer :
       ListOrNothing(lab, worker::List::SOURCE_FALLBACK, compute_type, fma)) {
    lab.Try(offer.choice());
  }
}

// The first kernels of a class in the heuristic's list, as a job with those
// constraints would meet them.
void SurveyClass(Lab& lab, const Offers& offers,
                 const v1::Constraints& constraints, int wanted,
                 std::vector<Trial*>* tried) {
  bool leads = true;
  for (const worker::Offer& offer : offers) {
    v1::Candidate candidate;
    *candidate.mutable_choice() = offer.choice();
    *candidate.mutable_notes() = offer.notes();
    if (!Fits(lab.problem(), candidate, constraints)) continue;
    // Compiling takes longer than all the rest of a quick sweep.
    if (offer.notes().runtime_compiled() && !leads) continue;
    Trial& trial = lab.Try(offer.choice());
    if (!Built(trial)) continue;
    if (tried != nullptr) tried->push_back(&trial);
    if (!trial.usable()) continue;
    leads = false;
    if (--wanted == 0) return;
  }
}

// Whether some kernel fits every query that allows a token workspace. The
// kernels that need none at all are often a hundred times slower still.
bool HasLastResort(const Lab& lab, v1::DataType compute_type) {
  constexpr uint64_t kTokenBytes = 1 << 20;
  return std::ranges::any_of(lab.trials(), [&](const Trial* trial) {
    const v1::Candidate& candidate = trial->candidate;
    return trial->usable() && candidate.workspace_bytes() <= kTokenBytes &&
           candidate.choice().compute_type() == compute_type &&
           !candidate.notes().nondeterministic() && !candidate.notes().tf32();
  });
}

// Whether the second heuristic is worth its 10 ms and more: the first has
// little to offer, or has passed over the newest engines, which launch
// clusters.
bool LooksPoor(const Offers& offers) {
  return std::ssize(offers) < kBenchmarkLimit ||
         std::ranges::none_of(offers, [](const worker::Offer& offer) {
           return std::ranges::any_of(offer.choice().engine().knobs(),
                                      [](const v1::Knob& knob) {
                                        return knob.type() == kKnobClusterM;
                                      });
         });
}

// Tries the first setting of each engine that has not run.
void SurveyOtherEngines(Lab& lab, const Offers& offers) {
  for (const worker::Offer& offer : offers) {
    const v1::Choice& choice = offer.choice();
    const bool known =
        std::ranges::any_of(lab.trials(), [&](const Trial* trial) {
          const v1::Choice& other = trial->candidate.choice();
          return Built(*trial) &&
                 other.compute_type() == choice.compute_type() &&
                 other.engine().index() == choice.engine().index();
        });
    // A suggestion without knobs is a naive kernel that accepts any problem.
    const bool needless = choice.engine().knobs().empty() &&
                          HasLastResort(lab, choice.compute_type());
    if (!known && !needless && !offer.notes().runtime_compiled())
      lab.Try(choice);
  }
}

void SurveyEngines(Lab& lab, v1::DataType compute_type, Survey& survey) {
  Offers offers =
      ListOrNothing(lab, worker::List::SOURCE_HEURISTIC, compute_type);
  const bool poor = LooksPoor(offers);
  // A job's own list goes on with the fallbacks.
  const auto add_fallbacks = [&] {
    std::ranges::copy(
        ListOrNothing(lab, worker::List::SOURCE_FALLBACK, compute_type),
        std::back_inserter(offers));
  };
  const bool short_list = std::ssize(offers) < kBenchmarkLimit;
  if (short_list) add_fallbacks();

  const std::vector<v1::Constraints> classes = Classes(lab.problem());
  SurveyClass(lab, offers, classes.front(), kBenchmarkLimit, &survey.rivals);
  for (Trial* trial : survey.rivals) NoteBaseline(*trial, survey);
  for (const v1::Constraints& constraints : classes) {
    SurveyClass(lab, offers, constraints, 1, nullptr);
  }
  SurveyOtherEngines(lab, offers);
  if (poor) {
    SurveyOtherEngines(lab, ListOrNothing(lab, worker::List::SOURCE_HEURISTIC_B,
                                          compute_type));
  }
  if (!short_list && !HasLastResort(lab, compute_type)) {
    add_fallbacks();
    SurveyOtherEngines(lab, offers);
  }
}

}  // namespace

std::vector<v1::DataType> ComputeTypes(const v1::Problem& problem) {
  if (problem.compute_type() == v1::DATA_TYPE_F16) {
    return {v1::DATA_TYPE_F16, v1::DATA_TYPE_F32};
  }
  return {problem.compute_type()};
}

Survey RunSurvey(Lab& lab) {
  Survey survey;
  for (const v1::DataType compute_type : ComputeTypes(lab.problem())) {
    if (lab.problem().api() == v1::API_GRAPH) {
      SurveyEngines(lab, compute_type, survey);
      continue;
    }
    SurveyAlgorithms(lab, compute_type, false, survey);
    if (lab.problem().dtype() == v1::DATA_TYPE_F32) {
      SurveyAlgorithms(lab, compute_type, true, survey);
    }
  }
  return survey;
}

}  // namespace tunerd
