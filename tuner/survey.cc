#include "tuner/survey.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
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

// Whether some kernel fits every query.
bool HasLastResort(const Lab& lab, v1::DataType compute_type) {
  return std::ranges::any_of(lab.trials(), [&](const Trial* trial) {
    const v1::Candidate& candidate = trial->candidate;
    return trial->usable() && candidate.workspace_bytes() == 0 &&
           candidate.choice().compute_type() == compute_type &&
           !candidate.notes().nondeterministic() && !candidate.notes().tf32();
  });
}

void SurveyEngines(Lab& lab, v1::DataType compute_type, Survey& survey) {
  const Offers offers =
      ListOrNothing(lab, worker::List::SOURCE_HEURISTIC, compute_type);
  const std::vector<v1::Constraints> classes = Classes(lab.problem());
  SurveyClass(lab, offers, classes.front(), kBenchmarkLimit, &survey.rivals);
  for (Trial* trial : survey.rivals) NoteBaseline(*trial, survey);
  for (const v1::Constraints& constraints : classes) {
    SurveyClass(lab, offers, constraints, 1, nullptr);
  }

  absl::flat_hash_set<int64_t> engines;
  for (const worker::Offer& offer : offers) {
    const int64_t engine = offer.choice().engine().index();
    if (!offer.notes().runtime_compiled() && !engines.contains(engine) &&
        Built(lab.Try(offer.choice()))) {
      engines.insert(engine);
    }
  }

  if (HasLastResort(lab, compute_type)) return;
  for (const worker::Offer& offer :
       ListOrNothing(lab, worker::List::SOURCE_FALLBACK, compute_type)) {
    const v1::Notes& notes = offer.notes();
    const bool strict = !notes.nondeterministic() && !notes.tf32();
    const bool needed = survey.baseline == nullptr;
    if (!needed && (!strict || notes.runtime_compiled() ||
                    !engines.insert(offer.choice().engine().index()).second)) {
      continue;
    }
    NoteBaseline(lab.Try(offer.choice()), survey);
    if (HasLastResort(lab, compute_type)) return;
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
